"""Signals and questions. A signal waits in its task's chain until taken, so it is read once."""

import functools
from datetime import timedelta
from itertools import islice
from uuid import UUID, uuid4

from approvals import questions
from counterfoil import codec
from ledger.access import accounts
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.format import packing
from ledger.format.state import SignalState, TaskState
from ledger.models import Task
from ledger.store import tables, writer
from ledger.store.draft import Outdated, TaskDraft
from workers.engine.operations.context import OperationContext

MOST_UNREAD = 10_000
LARGEST = 1024 * 1024
_INTERRUPTS_AT_ONCE = 10


def receive(draft: TaskDraft, name: str, value: bytes, receipt: UUID | None = None) -> None:
    check(draft.state.task, value)
    draft.add(f.SignalReceived(id=uuid4(), signal=name, receipt=receipt), value=value)


def check(task: TaskState, value: bytes) -> None:
    if len(value) > LARGEST or packing.depth(value) > codec.MAX_DEPTH - 2:
        message = "A signal may take 1 MiB and nest 98 deep. Send a reference to the data."
        raise Invalid("invalid_signal", message)
    if ending := task.ended or task.unwinding:
        raise Conflict("task_ended", f"This task is {ending}, and would never read it.")
    if task.unread >= MOST_UNREAD:
        message = f"Task {task.id} has {MOST_UNREAD:,} signals unread. Wait until it reads some."
        raise Conflict("too_many_signals", message)


def ask(call: OperationContext) -> f.Wait | None:
    if call.earlier is None:
        operation = call.operation
        questions.ask(call.draft, call.key, operation.address, operation.arguments, call.options)
    questions.expire_or_escalate(call.draft, call.key)
    question = call.draft.state.questions[call.key]
    return f.Wait(kind="question", question=question.id) if question.status == "pending" else None


def wait(call: OperationContext) -> f.Wait | None:
    name = call.argument("name")
    if isinstance(awaited := call.earlier, f.SignalAwaited):
        until = awaited.until
    else:
        seconds = call.options["seconds"]
        until = None if seconds is None else call.draft.at + timedelta(seconds=seconds)
    oldest = _unread(call, name, 1)
    if oldest or (until and until <= call.draft.at):
        _take(call, name, oldest)
        return None
    if awaited is None:
        call.record(f.SignalAwaited, signal=name, until=until)
    return f.Wait(kind="signal", signal=name, until=until)


def interrupts(call: OperationContext) -> None:
    _take(call, f.INTERRUPT, _unread(call, f.INTERRUPT, _INTERRUPTS_AT_ONCE))


def _unread(call: OperationContext, name: str, most: int) -> list[SignalState]:
    signals = call.history.current().signals.values() if call.task.unread else ()
    return list(islice((s for s in signals if s.name == name and not s.taken), most))


def _take(call: OperationContext, name: str, signals: list[SignalState]) -> None:
    called = accounts.names(signal.sender for signal in signals)

    def stored(signal: SignalState) -> bytes:
        about = {"name": name.lstrip("!"), "sender": called[signal.sender], "at": signal.created_at}
        value = call.history.part(signal.value)
        return packing.joined(packing.members(codec.encode(about)) | {"value": value})

    result = packing.listed([stored(signal) for signal in signals])
    ids = tuple(signal.id for signal in signals)
    call.record(f.SignalsTaken, {"result": result}, signal=name, ids=ids)


def send(call: OperationContext) -> None:
    to, name, value = UUID(call.argument("task")), call.argument("name"), call.stored["value"]
    row = Task.objects.filter(id=to).first()
    if row is None or not call.history.reaches(row.agent):
        raise Invalid("invalid_input", f"There is no task {to} to signal.")
    if first := call.history.messages.duplicate(call.draft, call.operation):
        call.record_repeat(first, {"result": codec.encode(True)})
        return
    if delivered := not (row.ended or row.unwinding):
        check(tables.TASKS.of(row), value)
        call.draft.in_transaction(functools.partial(_deliver, call.task.id, to, name, value))
    result = {"result": codec.encode(delivered)}
    call.record(f.SignalSent, result, to=to, signal=name, delivered=delivered)


def _deliver(sender: UUID, to: UUID, name: str, value: bytes) -> None:
    try:
        writer.append(writer.FromTables(to), f"task:{sender}", lambda d: receive(d, name, value))
    except Conflict:
        raise Outdated from None
