"""Says when each waiting call got what it waits for, which decides whether it beat a timeout.

The times come from the ledger, so they are the same whether or not a worker was running then.
"""

from collections.abc import Iterable
from datetime import datetime
from uuid import UUID

from counterfoil import codec
from counterfoil.protocol import Operation, Request
from ledger.format import facts as f
from ledger.models import Task
from ledger.store import clock
from workers.engine.replay.history import History


def times(history: History, requests: Iterable[Request]) -> dict[str, float]:
    """Seconds from now, by address. See `Backend.ready_times`."""
    moments = {request.address: _moment(history, request) for request in requests}
    known = {address: moment for address, moment in moments.items() if moment}
    if not known:
        return {}
    now = clock.now()
    return {address: (moment - now).total_seconds() for address, moment in known.items()}


def _moment(history: History, request: Request) -> datetime | None:
    state, facts = history.current(), history.replay.at(request.address)
    if isinstance(facts, f.TimerStarted):
        return facts.until
    if isinstance(facts, f.IntentCreated):
        intent = state.intents[facts.intent]
        if intent.status == "rejected":
            return intent.status_at
        approval = state.approvals.get(intent.approval) if intent.approval else None
        is_granted = approval and approval.status == "approved" and not intent.attempts
        return approval.status_at if approval and is_granted else None
    if isinstance(facts, f.QuestionAnswered | f.QuestionClosed):
        return state.questions[facts.question].status_at
    if not isinstance(request, Operation) or isinstance(facts, f.Answered | f.CallInherited):
        return None
    if request.name == "wait_for_signal":
        name = codec.plain(request.arguments)["name"]
        signals = state.signals.values() if state.task.unread else ()
        oldest = next((s.created_at for s in signals if s.name == name and not s.taken), None)
        until = facts.until if isinstance(facts, f.SignalAwaited) else None
        return min(filter(None, (oldest, until)), default=None)
    if request.name == "join":
        ids = map(UUID, codec.plain(request.arguments)["tasks"])
        children = list(Task.objects.filter(id__in=ids).values_list("ended", "status_at"))
        if all(ended for ended, _ in children):
            return max((at for _, at in children), default=None)
    return None
