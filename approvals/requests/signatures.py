"""Signed votes: what a voter signs, and the check that is made again before a call is sent."""

from ledger.format import facts as f
from ledger.format import passkeys
from ledger.format.events import Damaged
from ledger.format.state import ApprovalState
from ledger.store import keyfile, system_chain


def challenge(request: ApprovalState, stage: int, voter: str, decision: f.VoteKind) -> bytes:
    log, task = keyfile.keys().log, request.task
    return passkeys.vote_challenge(log, task, request.id, request.digest, stage, voter, decision)


def require_valid(request: ApprovalState) -> None:
    """Raise `Damaged` unless each voter really signed their approval of this granted request.

    The web server checked each vote, but whoever has the ledger's keys can add one without it.
    """
    keys = system_chain.current().passkeys
    for vote in request.votes:
        fault = f"the vote of {vote.actor} is not signed"
        if vote.signature:
            expected = challenge(request, vote.stage, vote.actor, "approve")
            fault = passkeys.vote_fault(keys, vote.actor, vote.at, vote.signature, expected)
        if fault:
            raise Damaged(request.task, None, "unauthorised", fault)
