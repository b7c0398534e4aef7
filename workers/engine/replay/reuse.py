"""Answers a new call from the task's unmatched calls, or blocks it if it is a near duplicate."""

from counterfoil.protocol import Request
from ledger.format import facts as f
from ledger.store.draft import TaskDraft, text
from workers.engine.replay import unseen
from workers.engine.replay.history import History
from workers.engine.replay.matching import Replay
from workers.engine.replay.recorded_calls import (
    CallSignature,
    RecordedCall,
    is_timeout,
    split_address,
)
from workers.engine.work import relatives


class WouldRepeat(Exception):
    """A retry is about to have an effect that it had before it failed, with other arguments."""

    def __init__(self, request: Request, earlier: RecordedCall) -> None:
        self.request, self.earlier = request, earlier

    def block(self, draft: TaskDraft) -> None:
        request, earlier = self.request, self.earlier
        detail = (
            f"Before it was retried, the task called {CallSignature.of(request)} at event "
            f"{earlier.began}, and that took effect. It now makes what looks like the same call, "
            "with other arguments. Nothing was sent. If both should happen, resume the task. "
            "Otherwise cancel it or kill it."
        )
        recorded = {"recorded": earlier.arguments}
        blocked = f.TaskBlocked(why="would_repeat", address=request.address, parts=recorded)
        requested = draft.hide(request.arguments, request.secret)
        draft.add(blocked, detail=text(detail), requested=requested)


def answer_from_unmatched(draft: TaskDraft, history: History, request: Request) -> bool:
    """Returns True if the call now has an answer, and False if it may go ahead as a new call."""
    replay = history.replay
    if draft.state.task.unwinding or "+" in request.address or not replay.unmatched.unused:
        return False
    first = replay.unmatched.same_as(request)
    if first and first.lost_at and first.name == "spawn":
        child = relatives.held_by(draft.state.task, first.facts)
        if child is None or relatives.state_of(child).ended not in (None, "completed"):
            first = None  # Code that starts a child again after the first failed wants a new child.
    if first:
        _reuse(draft, request, first)
        unseen.mark(draft, history, [first], seen=True)
        return True
    if request.address in replay.let_through:
        return False
    if earlier := replay.near_duplicates.find(request):
        raise WouldRepeat(request, earlier)
    return False


def handled_timeout(replay: Replay, request: Request) -> RecordedCall | None:
    """The timeout that fired at this point before the retry, if there was one.

    It must fire again at once. Otherwise its block could finish after its fallback has acted.
    """
    if not (replay.unmatched.unused and is_timeout(request.address)):
        return None
    # A timeout that is set before the failed call is made again belongs to that call.
    has_gone_past = all(address in replay.records for address in replay.retried)
    is_new = request.address not in replay.records and not replay.is_behind()
    if not (is_new and has_gone_past):
        return None
    # Count the calls just before the timeout that the code has made, but not yet asked about.
    branch, made = split_address(request.address)
    unasked = 0
    while unasked < made and f"{branch}/{made - unasked}" not in replay.records:
        unasked += 1
    return replay.unmatched.timeout_at(request.address, unasked)


def fire_again(history: History, request: Request, draft: TaskDraft) -> None:
    if first := handled_timeout(history.replay, request):
        _reuse(draft, request, first)


def _reuse(draft: TaskDraft, request: Request, first: RecordedCall) -> None:
    reused = f.CallReused(
        address=request.address,
        name=request.name,
        first_seq=first.began,
        first_address=first.address,
    )
    draft.add(reused, ref=first.began)
