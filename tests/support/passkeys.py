"""People with passkeys, and votes that only the holder of the ledger's keys could write."""

from approvals.requests import signatures, votes
from console.testing.passkeys import SoftwarePasskey
from ledger.access import passkeys, webauthn
from ledger.format import facts as f
from ledger.store import writer
from tests.support.tasks import actor

SIGNED = '[[rule]]\nname = "signed"\nthen = "ask"\nsigned = true\n'


class Signer:
    """A new approver who has a passkey."""

    def __init__(self, key=None, **options):
        self.actor = actor("approver", **options)
        self.key = (key or SoftwarePasskey()).enrol(self.actor)

    def answer(self, request, decision="approve", stage=1):
        return self.key.sign(signatures.challenge(request, stage, self.actor.id, decision))

    def vote(self, request, decision="approve", stage=1, answer=None):
        answer = answer or self.answer(request, decision, stage)
        votes.BY_KIND[decision](self.actor, request.id, request.digest, "Seen.", stage, answer)

    def assertion(self, request):
        return webauthn.read_signature(self.answer(request), passkeys.of(self.actor.id))[1]


def write_vote(request, voter, signature, approve=True):
    """Add a vote with none of the web server's checks, and grant the request if it approves."""
    about = {"intent": request.intent, "approval": request.id}

    def add(draft):
        draft.add(f.VoteCast(**about, approve=approve, stage=1, signature=signature))
        if approve:
            draft.add(f.ApprovalGranted(**about))

    writer.append(writer.FromTables(request.task, request.intent), voter, add)
