"""Calls that the server carries out itself. Each is one commit, so none can be left in doubt."""

from collections.abc import Callable

from counterfoil.protocol import Operation
from ledger.errors import Invalid, Refusal
from ledger.format import facts as f
from ledger.store.draft import TaskDraft
from workers.engine.intents import outcomes
from workers.engine.operations import (
    children,
    conversations,
    markers,
    memory,
    signals,
    time,
    topics,
)
from workers.engine.operations.context import OperationContext
from workers.engine.replay import unseen
from workers.engine.replay.history import History

_BY_NAME: dict[str, Callable[[OperationContext], f.Wait | None]] = {
    "sleep": time.sleep,
    "timer": time.timer,
    "wait_for_server": time.wait_for_server,
    "clock": time.clock,
    "now": time.now,
    "random": time.random,
    "uuid": time.uuid,
    "note": markers.note,
    "patched": markers.patched,
    "case": markers.case,
    "lose_sight": lambda call: unseen.lose(call.draft, call.history, call.operation),
    "validated.set": markers.validated,
    "conversation.join": conversations.join,
    "conversation.leave": conversations.leave,
    "conversation.set": conversations.record,
    "ask": signals.ask,
    "wait_for_signal": signals.wait,
    "interrupts": signals.interrupts,
    "signal": signals.send,
    "spawn": children.spawn,
    "join": children.join,
    "publish": topics.publish,
    "memory.get": memory.get,
    "memory.set": memory.set,
    "memory.compare_and_set": memory.compare_and_set,
}


def perform(draft: TaskDraft, history: History, operation: Operation) -> f.Wait | None:
    """Carry out the operation. A refusal is recorded, and the agent gets it as `InvalidInput`."""
    try:
        if operation.name not in _BY_NAME:
            raise Invalid("unknown_operation", f"This server has no cf.{operation.name}.")
        return _BY_NAME[operation.name](OperationContext(draft, history, operation))
    except Refusal as refusal:
        outcomes.refuse(draft, operation, str(refusal), kind="operation", code="invalid_input")
        return None
