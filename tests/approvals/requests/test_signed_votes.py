"""Who can cast a signed vote, and what the engine does with one that is not genuine."""

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ed25519, padding, rsa
from fido2.cose import RS256, EdDSA

from approvals.policy import managing
from approvals.requests import edits, votes
from console.testing.passkeys import SoftwarePasskey
from ledger.access import accounts, passkeys, tokens
from ledger.access.actors import COMMAND_LINE
from ledger.access.webauthn import Answer
from ledger.errors import Forbidden
from ledger.format import facts as f
from ledger.format.events import Damaged
from ledger.format.records import replace
from ledger.models import Approval
from ledger.store import reading, tables, writer
from tests.support.api import Api
from tests.support.passkeys import SIGNED, Signer, write_vote
from tests.support.tasks import actor, approve, group
from tests.support.unattended import Unattended
from tests.support.waiting import unique, until


class Ed25519Key(SoftwarePasskey):
    secret = ed25519.Ed25519PrivateKey.generate()

    def _public_key(self):
        return EdDSA.from_cryptography_key(self.secret.public_key())

    def _signature(self, message):
        return self.secret.sign(message)


class RsaKey(SoftwarePasskey):
    secret = rsa.generate_private_key(65537, 2048)

    def _public_key(self):
        return RS256.from_cryptography_key(self.secret.public_key())

    def _signature(self, message):
        return self.secret.sign(message, padding.PKCS1v15(), hashes.SHA256())


@pytest.fixture
def idle(ledger):
    return Unattended()


def status(request):
    return Approval.objects.get(id=request.id).status


@pytest.mark.parametrize(
    ("kind", "decision", "outcome"),
    [
        (SoftwarePasskey, "approve", "approved"),
        (Ed25519Key, "reject", "rejected"),
        (RsaKey, "request_changes", "returned"),
    ],
)
def test_each_decision_and_each_kind_of_key(idle, kind, decision, outcome):
    request, signer = idle.approval(signed=True), Signer(kind())
    with pytest.raises(Forbidden, match="must be signed with your passkey"):
        votes.BY_KIND[decision](signer.actor, request.id, request.digest, "Seen.", 1, None)
    signer.vote(request, decision)
    assert status(request) == outcome


def test_a_token_cannot_vote_and_is_told_what_to_do(idle):
    request, signer = idle.approval(signed=True), Signer()
    with_key = Api(tokens.add_token(COMMAND_LINE, accounts.get(COMMAND_LINE, signer.actor.account)))
    path, body = f"/approvals/{request.id}", {"digest": request.digest, "reason": "Seen."}
    for api, advice in [(with_key, "Open its page"), (Api.holding("approver"), "add one under")]:
        for verb in ("approve", "reject", "request-changes"):
            assert advice in api.refused(403, "passkey_required", "POST", f"{path}/{verb}", body)
    [refused] = reading.latest_system_events("decision.refused", None, 1)
    assert (refused.facts.approval, refused.facts.code) == (request.id, "passkey_required")
    signer.vote(request)
    shown = with_key.get(path)
    assert (shown["signed"], [vote["signed"] for vote in shown["votes"]]) == (True, [True])


def test_a_signature_counts_only_for_what_it_names(idle):
    request, other = idle.approval(signed=True), idle.approval(signed=True)
    signer, colleague = Signer(), Signer()
    good, state = signer.answer(request), tables.APPROVALS.of(request)
    wrong = [
        ("something else", signer.answer(other)),
        ("something else", signer.answer(replace(state, digest=other.digest))),
        ("something else", signer.answer(replace(state, id=other.id))),
        ("something else", signer.answer(replace(state, task=other.task))),
        ("something else", signer.answer(request, "reject")),
        ("something else", signer.answer(request, stage=2)),
        ("not one of this account's", colleague.answer(request)),
        ("another site", Answer(good.json, "http://localhost:1")),
        *(
            ("cannot be read", Answer(text, good.origin))
            for text in ("{", "[]", "null", "[" * 9999)
        ),
    ]
    impostor = SoftwarePasskey()
    impostor.id, genuine = signer.key.id, signer.key
    signer.key = impostor
    wrong.append(("did not make it", signer.answer(request)))
    signer.key, genuine.flags = genuine, 0x01
    wrong.append(("did not check", signer.answer(request)))
    for fault, answer in wrong:
        with pytest.raises(Forbidden, match=fault):
            signer.vote(request, answer=answer)
    signer.vote(request, answer=good)
    assert (status(request), status(other)) == ("approved", "pending")


def test_a_removed_key_signs_nothing(idle):
    request, signer = idle.approval(signed=True), Signer()
    [first] = passkeys.of(signer.actor.id)
    second = SoftwarePasskey().enrol(signer.actor, signer.key)
    removal = second.sign(passkeys.removal_challenge(signer.actor.id, first.fingerprint))
    passkeys.remove(signer.actor, first.fingerprint, removal)
    with pytest.raises(Forbidden, match="not one of this account's"):
        signer.vote(request)


def test_no_event_can_leave_the_signature_out_or_drop_the_need_for_it(idle):
    request = idle.approval(signed=True)
    with pytest.raises(Damaged, match="needs a passkey's signature"):
        write_vote(request, Signer().actor.id, None)

    def relax(draft):
        draft.add(f.ApprovalVoided(intent=request.intent, approval=request.id, why="policy"))
        intent = draft.state.intents[request.intent]
        gate = replace(intent.gate, signed=False)
        draft.add(f.IntentRuled(intent=intent.id, ruling=intent.ruling, gate=gate))

    with pytest.raises(Damaged, match="drops the need for signed votes"):
        writer.append(writer.FromTables(request.task, request.intent), "command", relax)

    def deny_then_allow(draft):
        draft.add(f.ApprovalVoided(intent=request.intent, approval=request.id, why="policy"))
        for effect in ("deny", "allow"):
            ruling = f.Ruling(policy=0, effect=effect, ground="default")
            draft.add(f.IntentRuled(intent=request.intent, ruling=ruling, gate=None))

    with pytest.raises(Damaged, match="policy denied the call"):
        writer.append(writer.FromTables(request.task, request.intent), "command", deny_then_allow)


def test_each_stage_is_signed_and_then_the_call_is_sent(shop, policy, order, paid):
    policy(SIGNED + 'stages = [{ groups = "managers" }, { groups = "finance" }]')
    task = shop.start(order)
    request, both = task.pending_approval(), Signer(groups=["managers", "finance"])
    as_a_manager = both.answer(request, stage=1)
    Signer(groups=["managers"]).vote(request)
    with pytest.raises(Forbidden, match="something else"):
        both.vote(request, stage=2, answer=as_a_manager)
    both.vote(request, stage=2)
    task.result()
    assert paid() == ["250.00"]


def test_an_edit_below_the_rules_threshold_still_needs_a_new_signature(shop, policy, order, paid):
    policy(SIGNED + 'when = "amount > 100"')
    task, signer = shop.start(order), Signer()
    first = task.pending_approval()
    edits.propose(actor("approver"), first.id, first.digest, {"amount": "40"}, "Less.")
    second = until(Approval.objects.filter(task=task.id, revision=2).first, "the edited request")
    with pytest.raises(Forbidden, match="must be signed"):
        approve(second)
    with pytest.raises(Forbidden, match="something else"):
        signer.vote(second, answer=signer.answer(first))
    signer.vote(second)
    task.result()
    assert paid() == ["40"]


def test_a_request_from_before_the_rule_is_asked_again(shop, policy, order, paid):
    task = shop.start(order, "gated")
    first = task.pending_approval()
    policy(SIGNED)
    approve(first)
    second = until(Approval.objects.filter(task=task.id, signed=True).first, "a signed request")
    assert paid() == []
    Signer().vote(second)
    task.result()
    assert paid() == ["250.00"]


def test_a_worker_sends_nothing_on_a_signature_that_was_moved(shop, policy, idle, order, paid):
    policy(SIGNED)
    task, signer = shop.start(order), Signer()
    moved = signer.assertion(idle.approval(signed=True))
    write_vote(task.pending_approval(), signer.actor.id, moved)
    assert task.reaches("blocked").row.blocked == "damaged"
    assert "made for something else" in str(task.outcome)
    assert (paid(), "attempt.started" in task.types()) == ([], False)


@pytest.mark.slow
@pytest.mark.parametrize("genuine", [True, False])
def test_a_remote_task_is_held_to_the_same(remote, watchdog, policy, idle, order, paid, genuine):
    policy(SIGNED)
    assert remote.start(order, wait=False).result() == {"raised": "Pending"}
    task, signer = remote.run(order), Signer()
    request = task.pending_approval()
    signed = signer.assertion(request if genuine else idle.approval(signed=True))
    write_vote(request, signer.actor.id, signed)
    remote.start(order, wait=False).result()
    task.reaches("completed" if genuine else "blocked")
    assert len(paid()) == genuine


def test_the_check_warns_until_enough_approvers_have_keys(ledger, settings):
    team = group(unique("team")).name
    source = f'{SIGNED}quorum = 2\ngroups = "{team}"'

    def warnings():
        return " ".join(managing.check(COMMAND_LINE, source).warnings)

    Signer(), Signer(groups=[team])
    late = actor("approver", groups=[team])
    assert "too few of those who may approve its calls have a passkey: 1 of 2" in warnings()
    SoftwarePasskey().enrol(late)
    assert warnings() == ""
    settings.PUBLIC_URL = "https://moved.example.com"
    assert "0 of 2" in warnings()
    for url in ("http://intranet", "https://10.0.0.5"):
        settings.PUBLIC_URL = url
        assert "set COUNTERFOIL_URL to an https address" in warnings()
