"""The store that all tasks share. Each write is a new version, and a unique index lets one win."""

from counterfoil import codec
from ledger.access.actors import EVERY_AGENT
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.models import Memory
from ledger.store import keyfile, reading, row_checks
from workers.engine.operations.context import OperationContext


def _value(call: OperationContext, latest: Memory) -> bytes:
    """An erased value is refused, since reading it as empty could reset a total or free a lock."""
    if not latest.value:
        return b"null"
    try:
        return reading.part(latest.task, latest.value, secrets=True)
    except Conflict:
        written = reading.event(latest.task, latest.seq).facts
        if isinstance(written, f.MemoryWritten) and written.emptied:
            return b"null"
        raise Conflict(
            "erased",
            f"The value of memory key {call.argument('key')[:200]!r} was erased with task "
            f"{latest.task}, which wrote it. Give the key a new value with cf.memory.set, or "
            "None to empty it. Then retry this task.",
        ) from None


def get(call: OperationContext) -> None:
    latest = _latest(call)
    _record_read(call, latest, _value(call, latest))


def set(call: OperationContext) -> None:
    _write(call, _latest(call), None)


def compare_and_set(call: OperationContext) -> None:
    latest = _latest(call)
    if codec.canonical(_value(call, latest)) == codec.canonical(call.stored["expected"]):
        _write(call, latest, b"true")
    else:
        _record_read(call, latest, b"false")


def _latest(call: OperationContext) -> Memory:
    """The latest version of the key. One that was never written has version 0 and no value."""
    if not call.history.reaches(EVERY_AGENT):
        message = "All agents share the memory, so it takes the service role on every agent."
        raise Invalid("invalid_input", message)
    key = keyfile.keys().mac("memory", call.stored["key"]).hex()
    return row_checks.latest_memory(key) or Memory(key=key, version=0)


def _record_read(call: OperationContext, latest: Memory, result: bytes) -> None:
    if latest.value:
        call.draft.learn_secrets([(latest.task, latest.value)])
    facts = {"key": latest.key, "version": latest.version, "source": latest.task}
    call.record(f.MemoryRead, {"result": result}, **facts)


def _write(call: OperationContext, latest: Memory, result: bytes | None) -> None:
    parts = {"value": call.stored["value"], "result": result}
    emptied = call.stored["value"] == b"null"
    call.record(f.MemoryWritten, parts, key=latest.key, version=latest.version + 1, emptied=emptied)
