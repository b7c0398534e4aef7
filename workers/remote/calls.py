"""Advances a remote task's calls, through the same session that hosted agents use.

The engine raises `Suspended` when the caller does not hold the lease or has just lost it. The
functions here catch that, and reply with the task's status.
"""

import contextlib
import hashlib
from dataclasses import fields
from typing import Any
from uuid import UUID

import msgspec
from django.conf import settings

from counterfoil import Suspended, codec
from counterfoil import protocol as p
from counterfoil.protocol import messages as m
from ledger.access.actors import Actor
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.format import records
from ledger.format.state import AttemptState, IntentState
from ledger.store import clock, writer
from ledger.store.draft import TaskDraft
from ledger.store.queries.brief_tasks import BriefTask
from workers.engine import drift
from workers.engine.intents import hooks, outcomes
from workers.engine.operations import markers
from workers.engine.replay.matching import Diverged
from workers.engine.running import blocks, task_runner
from workers.engine.running.task_lease import Release
from workers.engine.tasks import undoing
from workers.names import catalog
from workers.remote import decoding, operations, readbacks, status, tickets
from workers.remote.caller import Caller, RemoteLease, RemoteSession, open_task


def record(actor: Actor, task: UUID, body: m.RecordRequest) -> m.Instruction:
    request = decoding.step_or_operation(body)
    if isinstance(request, p.Operation):
        operations.check(request)
    outcome = decoding.step_outcome(body.outcome, body.encoding) if body.outcome else None
    return _ask(Caller(actor, task, body), request, step_outcome=outcome)


def propose_intent(actor: Actor, task: UUID, body: m.IntentProposal) -> m.Instruction:
    caller = Caller(actor, task, body)
    row = caller.authorize()  # First, because decoding the call records the tool's definition.
    return _ask(caller, decoding.tool_call(actor, body), row)


def _ask(
    caller: Caller,
    request: p.Request,
    row: BriefTask | None = None,
    step_outcome: p.Outcome | None = None,
) -> m.Instruction:
    if not (caller.body.runner or request.address.startswith("0/")):
        raise Invalid("invalid_field", "A remote task's addresses all begin with 0/.")
    intent, attempt = None, None
    with contextlib.suppress(Suspended), open_task(caller, row) as lease:
        task = lease.history.current().task
        if unreported := _unreported_attempt(lease, request):
            intent, attempt = lease.history.call_id(request.address), unreported.number
        is_holder = task.worker == lease.worker
        if is_holder or (not caller.body.runner and status.is_replayable(task)):
            if isinstance(request, p.Operation) and request.name == "survey":
                with lease.in_control():
                    return _answer(caller, operations.survey(lease.history, request))
            if is_holder:
                return _advance(caller, lease, request, step_outcome)
            return _replay(caller, lease, request)
    # The reply that granted an attempt may have been lost. Name it, so that the client can say so.
    return m.DoStop(standing=status.of(caller), intent=intent, attempt=attempt)


def _replay(caller: Caller, lease: RemoteLease, request: p.Request) -> m.Instruction:
    """Answer a call of a task that has ended from its history. Nothing new may start."""
    if listed := drift.model_calls(lease.history, request):
        return _answer(caller, listed)
    try:
        drifted = lease.history.replay.visit(request)
        # Another prompt here usually means new work under an old key, unless it came while it ran.
        if drifted and not lease.history.replay.drifts:
            raise Diverged(request.address, drifted, request)
    except Diverged as error:
        reply, difference = status.stop(caller), blocks.difference(caller.task, error)
        reply.standing.detail = f"{difference} For other work, use another key."
        return reply
    if answer := lease.history.answer(request.address):
        return _answer(caller, answer)
    if markers.is_marker(request):
        return _answer(caller, p.Return(b"null"))
    return status.stop(caller)


def _advance(
    caller: Caller, lease: RemoteLease, request: p.Request, step_outcome: p.Outcome | None
) -> m.Instruction:
    """Record the result of any work that came with the request, and decide what comes next."""
    session, body = RemoteSession(lease), caller.body
    _check_unwinding(lease, request)
    if answer := session.recall(request):
        return _answer(caller, answer)
    timer = request if isinstance(request, p.Operation) and request.name == "timer" else None
    if timer and codec.plain(timer.options)["seconds"] is None:
        return m.DoAsk(after=0)  # A timer with no `seconds` only asks whether it has fired.
    if step_outcome and isinstance(body, m.RecordRequest) and body.outcome:
        lease.step_seconds = body.outcome.seconds
        session.report(request, p.Run(request.arguments, "", body.outcome.attempt), step_outcome)
    if granted := _granted_attempt(caller, lease, request):
        return granted
    reply = session.ask(request)
    if isinstance(reply, p.Prepare | p.Verify) and isinstance(body, m.IntentProposal) and body.hook:
        # Use a hook's result only if it is recent, and is for the very work that is still wanted.
        digest, issued_at = tickets.read(caller.task, "hook", body.hook.ticket) or (None, 0)
        age = clock.now().timestamp() - issued_at - body.timeout
        if digest == _hook_digest(lease, request, reply) and age < hooks.FRESH_FOR.total_seconds():
            session.report(request, reply, decoding.hook_report(body, reply))
            reply = session.ask(request)
    if isinstance(reply, p.Answer):
        return _answer(caller, reply)
    if isinstance(reply, p.Prepare | p.Verify):
        content = [_hook_digest(lease, request, reply), clock.now().timestamp()]
        ticket = tickets.issue(caller.task, "hook", content)
        if isinstance(reply, p.Prepare):
            return m.DoPrepare(**_fields(caller, reply), ticket=ticket)
        return m.DoVerify(**_fields(caller, reply), do="verify", tool=request.name, ticket=ticket)
    if isinstance(request, p.StepCall) and isinstance(reply, p.Run):
        return m.DoRun(**_fields(caller, reply), within=settings.LEASE_SECONDS)
    if granted := _granted_attempt(caller, lease, request):
        return granted
    if not isinstance(reply, p.Parked):
        return m.DoAsk(after=0)
    if reply.on_replay:
        return m.DoWait(ticket=None, sent=False)
    # The call must wait. If it waits for a readback, this process is the one that can run it.
    # A runner takes a readback as a job of its own instead.
    intent = _intent(lease, request)
    if intent and not body.runner and (readback := readbacks.begin(caller, intent)):
        return readback
    awaited, seq = session.parked[request.address]
    content = [request.address, records.plain(awaited), seq, lease.unwinding]
    ticket = tickets.issue(caller.task, "wait", content)
    return m.DoWait(ticket=ticket, sent=bool(intent and intent.attempts))


def _check_unwinding(lease: RemoteLease, request: p.Request) -> None:
    """A task that is unwinding may make only the compensating calls that `undo` asked for."""
    task = lease.history.current().task
    if isinstance(request, p.ToolCall) and request.undoes:
        if not (task.unwinding and undoing.is_begun(task, UUID(request.undoes))):
            raise Conflict("not_undoing", f"Nobody asked for {request.undoes} to be undone.")
        lease.unwinding = True
    elif task.unwinding and "/undo-" in request.address and request.name.startswith("validated."):
        lease.unwinding = True  # A compensation is reading a result that a person typed.
    elif task.unwinding:
        with lease.in_control():
            raise Release("unwinding")


def _hook_digest(lease: RemoteLease, request: p.Request, work: p.Prepare | p.Verify) -> str:
    """The digest changes after each failure, so a failure that is reported twice counts once."""
    failed = lease.history.replay.hook_failures.get(request.address)
    return hashlib.sha256(repr((work, failed and failed.attempt)).encode()).hexdigest()[:32]


def _intent(lease: RemoteLease, request: p.Request) -> IntentState | None:
    return lease.history.current().intents.get(lease.history.call_id(request.address))


def _unreported_attempt(lease: RemoteLease, request: p.Request) -> AttemptState | None:
    """Return the call's last attempt, if it was granted to this caller and has no outcome."""
    intent = _intent(lease, request)
    if not (intent and intent.attempts):
        return None
    last = intent.attempts[-1]
    has_outcome = last.stopped_at is not None or last.cause == "raised"
    return last if last.worker == lease.worker and not has_outcome else None


def _granted_attempt(caller: Caller, lease: RemoteLease, request: p.Request) -> m.DoRun | None:
    """Until an attempt's outcome arrives, asking again returns that attempt and never a new one."""
    attempt, intent = _unreported_attempt(lease, request), _intent(lease, request)
    if not (intent and attempt and attempt.state == "in_flight"):
        return None
    with lease.in_control():
        run = p.Run(lease.history.part(intent.arguments), str(intent.id), attempt.number)
    seconds_left = (min(attempt.deadline, lease.expires_at) - clock.now()).total_seconds()
    return m.DoRun(**_fields(caller, run), within=round(max(seconds_left, 0), 3))


def _answer(caller: Caller, answer: p.Answer) -> m.DoReturn | m.DoRaise:
    kind = m.DoReturn if isinstance(answer, p.Return) else m.DoRaise
    return kind(**_fields(caller, answer))


def _fields(caller: Caller, source: p.Answer | p.Assignment) -> dict[str, Any]:
    """An instruction has the same fields as the engine's object, with its values encoded."""
    values = ((field.name, getattr(source, field.name)) for field in fields(source))
    return {name: caller.encode(v) if isinstance(v, bytes) else v for name, v in values}


def record_outcome(actor: Actor, task: UUID, body: m.AttemptOutcome) -> m.Instruction:
    """This needs no lease. If the caller may go on, the reply also has the call's answer."""
    caller, outcome = Caller(actor, task, body), decoding.attempt_outcome(body)
    row = caller.authorize()

    def decide(draft: TaskDraft) -> str:
        intent, number = draft.state.intents.get(body.intent), body.attempt
        attempt = intent.attempts[number - 1] if intent and number <= len(intent.attempts) else None
        if not (intent and attempt and attempt.worker == caller.worker):
            message = f"Attempt {number} of intent {body.intent} was not granted to this holder."
            raise Invalid("unknown_attempt", f"{message} Send the holder that asked for it.")
        if attempt.stopped_at is None:
            secret = catalog.document_of(intent.version)["secret"]
            outcomes.record(draft, body.intent, number, outcome, secret)
        return intent.address

    def decide_from_tables(draft: TaskDraft) -> None:
        if intent := draft.state.intents.get(body.intent):
            draft.learn_secrets([(intent.task, intent.arguments)])
        decide(draft)

    address = None
    with (
        contextlib.suppress(Suspended, Conflict),
        open_task(caller, row) as lease,
        lease.in_control(),
    ):
        history = lease.history
        if body.intent in history.current().intents:
            with history.secrets.activated():
                address = writer.append(history, caller.worker, decide)
            lease.check()
            if not history.current().task.unwinding and (answer := history.answer(address)):
                return _answer(caller, answer)
    if address is None:
        # The history is damaged or erased, or starts after this call. The outcome is still kept.
        writer.append(writer.FromTables(task, body.intent), caller.worker, decide_from_tables)
    return m.DoAsk(after=0)


def wait(actor: Actor, task: UUID, body: m.WaitRequest) -> m.Instruction:
    """Suspend the task. Its tickets say what each call was waiting for, and as of which event."""
    caller = Caller(actor, task, body)
    with contextlib.suppress(Suspended), open_task(caller) as lease:
        lease.check()
        session, addresses = RemoteSession(lease), []
        for ticket in body.tickets:
            address = ""
            if ticket:
                if (content := tickets.read(task, "wait", ticket)) is None:
                    return m.DoAsk(after=0)
                address, awaited, seq, lease.unwinding = content
                session.parked[address] = msgspec.convert(awaited, f.Wait), seq
            addresses.append(address)
        return m.DoAsk(after=session.wait(addresses))
    return status.stop(caller)


def abandon(actor: Actor, task: UUID, body: m.AbandonRequest) -> m.Instruction:
    caller = Caller(actor, task, body)
    with contextlib.suppress(Suspended), open_task(caller) as lease:
        lease.check()
        RemoteSession(lease).withdraw(body.address)
        return m.DoAsk(after=0)
    return status.stop(caller)


def finish(actor: Actor, task: UUID, body: m.FinishRequest) -> m.RemoteStatus:
    result = (
        b"null" if body.result is None else decoding.value("result", body.result, body.encoding)
    )
    not_done = codec.encode(body.not_done) if body.not_done else None
    ending: p.Ending = p.Returned(result, not_done=not_done)
    if body.error:
        error = decoding.raised(body.error)
        ending = p.IncompatibleState(error) if body.incompatible else error
    caller = Caller(actor, task, body)
    with contextlib.suppress(Suspended), open_task(caller) as lease:
        lease.check()
        session = RemoteSession(lease, compensate=body.compensate)
        task_runner.finish(lease, session, ending, frozenset())
    return status.of(caller)


def undo(actor: Actor, task: UUID, body: m.UndoRequest) -> m.Instruction:
    """Record how the last compensation ended, and return the next effect to undo."""
    caller = Caller(actor, task, body)
    with contextlib.suppress(Suspended), open_task(caller) as lease:
        lease.check()
        if not lease.history.current().task.unwinding:
            raise Conflict("not_undoing", "The task is not being wound up, so nothing is undone.")
        lease.unwinding = True
        if body.undone:
            task_runner.record_undoing(lease, body.undone, body.failure)
        effects = undoing.UndoQueue(lease.history)
        tool, effect = task_runner.next_effect(lease, RemoteSession(lease), 0, effects)
        return m.DoVerify(**_fields(caller, effect), do="undo", tool=tool, ticket=None)
    return status.stop(caller)
