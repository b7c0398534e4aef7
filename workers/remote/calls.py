"""Moves a remote process's calls on, through the session that hosted agents use."""

import contextlib
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from uuid import UUID

import msgspec
from django.conf import settings

from counterfoil import Suspended
from counterfoil.protocol import (
    Answer,
    Described,
    Operation,
    Outcome,
    Parked,
    Prepare,
    Raised,
    Report,
    Request,
    Return,
    Returned,
    Run,
    StepCall,
    ToolCall,
    Verify,
)
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.format import records
from ledger.format.state import AttemptState, IntentState
from ledger.models import Definition
from ledger.store import clock, writer
from ledger.store.draft import TaskDraft
from workers.engine.intents import hooks, outcomes
from workers.engine.operations import notes
from workers.engine.replay.matching import Diverged
from workers.engine.running import blocks, task_runner
from workers.engine.running.task_lease import Release
from workers.engine.tasks import undoing
from workers.remote import moves, operations, readbacks, standing, survey
from workers.remote.holding import Caller, RemoteHold, RemoteSession, holding
from workers.remote.moves import Move


@dataclass(frozen=True)
class StepEnded:
    attempt: int
    outcome: Returned | Described | Raised
    took: float


@dataclass(frozen=True)
class HookEnded:
    """`report` reads what the client sent as an answer to that work."""

    ticket: str
    report: Callable[[Prepare | Verify], Report]


def ask(caller: Caller, request: Request, heard: StepEnded | HookEnded | None = None) -> Move:
    """Record what has been `heard` of the call's work, and say what comes next."""
    if isinstance(request, Operation):
        operations.check(request)
    unheard = None
    with contextlib.suppress(Suspended), holding(caller) as hold:
        task = hold.history.current().task
        if attempt := _unheard(hold, request):
            unheard = hold.history.call_id(request.address), attempt.number
        is_survey = isinstance(request, Operation) and request.name == "survey"
        if is_survey and (task.worker == hold.worker or standing.is_replayable(task)):
            assert isinstance(request, Operation)
            with hold.in_control():
                return survey.answer(hold.history, request)
        if task.worker == hold.worker:
            return _advance(caller, hold, request, heard)
        if standing.is_replayable(task):
            return _replay(caller, hold, request)
    return moves.Stop(standing.of(caller), unheard)


def _replay(caller: Caller, hold: RemoteHold, request: Request) -> Move:
    try:
        hold.history.replay.visit(request)
    except Diverged as error:
        detail = f"{blocks.difference(caller.task, error)} For other work, use another key."
        return moves.Stop(replace(standing.of(caller), detail=detail))
    answer = hold.history.answer(request.address)
    return answer or (
        Return(b"null") if notes.is_annotation(request) else moves.Stop(standing.of(caller))
    )


def _advance(
    caller: Caller, hold: RemoteHold, request: Request, heard: StepEnded | HookEnded | None
) -> Move:
    session = RemoteSession(hold)
    _check_is_wanted(hold, request)
    if answer := session.recall(request):
        return answer
    if isinstance(request, Operation) and operations.only_looks(request):
        return moves.Ask()
    if isinstance(heard, StepEnded):
        hold.took = heard.took
        session.report(request, Run(request.arguments, "", heard.attempt), heard.outcome)
    if granted := _granted(hold, request):
        return granted
    move = session.ask(request)
    if isinstance(move, Prepare | Verify) and isinstance(heard, HookEnded):
        assert isinstance(request, ToolCall)
        subject, at = moves.read_ticket(caller.task, "hook", heard.ticket)
        age = clock.now().timestamp() - at - request.timeout
        if subject == _subject(hold, request, move) and age < hooks.FRESH_FOR.total_seconds():
            session.report(request, move, heard.report(move))
            move = session.ask(request)
    if isinstance(move, Answer):
        return move
    if isinstance(move, Prepare | Verify):
        content = [_subject(hold, request, move), clock.now().timestamp()]
        return moves.Hook(move, request.name, moves.ticket(caller.task, "hook", content))
    if isinstance(request, StepCall) and isinstance(move, Run):
        return moves.Execute(move, settings.LEASE_SECONDS)
    return _granted(hold, request) or _meanwhile(caller, hold, session, request, move)


def _check_is_wanted(hold: RemoteHold, request: Request) -> None:
    state = hold.history.current()
    if isinstance(request, ToolCall) and request.undoes:
        if not (state.task.unwinding and undoing.is_begun(state.task, UUID(request.undoes))):
            raise Conflict("not_undoing", f"Nobody asked for {request.undoes} to be undone.")
        hold.unwinding = True
    elif state.task.unwinding:
        with hold.in_control():
            raise Release("unwinding")


def _subject(hold: RemoteHold, request: Request, work: Prepare | Verify) -> str:
    """It changes with each failure, so that one which is reported twice counts once."""
    failed = hold.history.replay.hook_failures.get(request.address)
    return hashlib.sha256(repr((work, failed and failed.attempt)).encode()).hexdigest()[:32]


def _intent(hold: RemoteHold, request: Request) -> IntentState | None:
    return hold.history.current().intents.get(hold.history.call_id(request.address))


def _unheard(hold: RemoteHold, request: Request) -> AttemptState | None:
    intent = _intent(hold, request)
    last = intent.attempts[-1] if intent and intent.attempts else None
    is_own = last and last.worker == hold.worker and last.stopped_at is None
    return last if last and is_own and last.cause != "raised" else None


def _granted(hold: RemoteHold, request: Request) -> moves.Execute | None:
    """Until its outcome comes, asking again yields the same attempt, and never another."""
    attempt, intent = _unheard(hold, request), _intent(hold, request)
    if not (intent and attempt and attempt.state == "in_flight"):
        return None
    with hold.in_control():
        run = Run(hold.history.part(intent.arguments), str(intent.id), attempt.number)
    left = (attempt.deadline - clock.now()).total_seconds()
    lease_left = (hold.lease_until - clock.now()).total_seconds()
    return moves.Execute(run, round(max(min(left, lease_left), 0), 3))


def _meanwhile(
    caller: Caller, hold: RemoteHold, session: RemoteSession, request: Request, move: object
) -> Move:
    if not isinstance(move, Parked):
        return moves.Ask()
    if move.on_replay:
        return moves.Wait(None)
    intent = _intent(hold, request)
    if intent and (readback := readbacks.begin(caller, intent)):
        return readback
    wait, seq = session.parked[request.address]
    content = [request.address, records.plain(wait), seq, hold.unwinding]
    return moves.Wait(moves.ticket(caller.task, "wait", content), bool(intent and intent.attempts))


def record_outcome(caller: Caller, intent: UUID, number: int, outcome: Outcome) -> Move:
    """It needs no lease. The reply has the call's answer too, if the caller may go on."""
    caller.checked()

    def decide(draft: TaskDraft) -> str:
        known = draft.state.intents.get(intent)
        attempt = known.attempts[number - 1] if known and number <= len(known.attempts) else None
        if not (known and attempt and attempt.worker == caller.worker):
            message = f"Attempt {number} of intent {intent} was not granted to this holder."
            raise Invalid("unknown_attempt", f"{message} Send the holder that asked for it.")
        if attempt.stopped_at is None:
            draft.learn_secrets([(known.task, known.arguments)])
            secret = Definition.objects.get(version=known.version).document["secret"]
            outcomes.record(draft, intent, number, outcome, secret)
        return known.address

    address = writer.append(writer.FromTables(caller.task, intent), caller.worker, decide)
    with contextlib.suppress(Suspended), holding(caller) as hold, hold.in_control():
        hold.check()
        if not hold.history.current().task.unwinding:
            return hold.history.answer(address) or moves.Ask()
    return moves.Ask()


def wait(caller: Caller, tickets: Sequence[str | None]) -> Move:
    """Nothing can go on without one of these calls, and nothing is running."""
    with contextlib.suppress(Suspended), holding(caller) as hold:
        hold.check()
        session, addresses = RemoteSession(hold), []
        for ticket in tickets:
            address = ""
            if ticket:
                address, awaited, seq, hold.unwinding = moves.read_ticket(
                    caller.task, "wait", ticket
                )
                session.parked[address] = msgspec.convert(awaited, f.Wait), seq
            addresses.append(address)
        return moves.Ask(session.wait(addresses))
    return moves.Stop(standing.of(caller))


def abandon(caller: Caller, address: str) -> Move:
    with contextlib.suppress(Suspended), holding(caller) as hold:
        hold.check()
        RemoteSession(hold).withdraw(address)
        return moves.Ask()
    return moves.Stop(standing.of(caller))


def finish(caller: Caller, ending: Returned | Raised, *, compensate: bool) -> standing.Standing:
    with contextlib.suppress(Suspended), holding(caller) as hold:
        hold.check()
        task_runner.finish(hold, RemoteSession(hold, compensate=compensate), ending, frozenset())
    return standing.of(caller)


def undo(caller: Caller, ended: tuple[UUID, str | None] | None) -> Move:
    """Record how the last compensation `ended`, with any failure, and name the next effect."""
    with contextlib.suppress(Suspended), holding(caller) as hold:
        hold.check()
        if not hold.history.current().task.unwinding:
            raise Conflict("not_undoing", "The task is not being wound up, so nothing is undone.")
        hold.unwinding = True
        if ended:
            task_runner.record_undoing(hold, *ended)
        effects = undoing.UndoQueue(hold.history)
        return moves.Undo(*task_runner.next_effect(hold, RemoteSession(hold), 0, effects))
    return moves.Stop(standing.of(caller))
