"""Lets one task at a time take a turn in a framework's conversation, and records what it read.

A conversation is a LangGraph thread or a session, which the application stores. Each task that
wants a turn gets the next place in its queue, and waits for the tasks with lower places. A task
gives up its place when it leaves or ends. Each agent has queues of its own, so no agent can hold
up another's tasks. `counterfoil.frameworks._conversations` is the other side.
"""

from uuid import UUID

from counterfoil import codec
from ledger.format import facts as f
from ledger.format.tool_secrets import ToolSecretFinder
from ledger.models import Task
from ledger.store import keyfile
from ledger.store.database import lock
from ledger.store.draft import Outdated
from workers.engine.operations.context import OperationContext


def join(call: OperationContext) -> f.Wait | None:
    task, key = call.task, _key(call)
    others, place = _places(call, key), (task.conversations or {}).get(key)
    is_new = place is None
    if place is None:
        place = max(others.values(), default=0) + 1

        def still_last() -> None:
            lock(key)
            if _places(call, key) != others:
                raise Outdated

        call.draft.in_transaction(still_last)
    # An ancestor may be waiting for this task in the middle of its own turn.
    ahead = [id for id, theirs in others.items() if theirs < place and id not in task.lineage]
    behind = max(ahead, key=others.__getitem__, default=None)
    if is_new or behind is None:
        address = call.operation.address
        call.draft.add(
            f.ConversationJoined(address=address, conversation=key, place=place, behind=behind)
        )
    return f.Wait(kind="conversation", task=behind) if behind else None


def leave(call: OperationContext) -> None:
    call.draft.add(f.ConversationLeft(address=call.operation.address, conversation=_key(call)))


def record(call: OperationContext) -> None:
    """Earlier turns may have given secret arguments to tools, which are withheld as in a prompt."""
    value = call.stored["value"]
    secrets = ToolSecretFinder([(tool, name) for tool, name in call.options["tool_secrets"]])
    secrets.read(value)
    recorded = f.ConversationRecorded(address=call.operation.address)
    call.draft.add(recorded, value=call.draft.hide_found(value, secrets))


def _key(call: OperationContext) -> str:
    named = codec.encode([call.task.agent, call.options["conversation"]])
    return keyfile.keys().mac("conversation", named).hex()


def _places(call: OperationContext, key: str) -> dict[UUID, int]:
    """The other tasks in the queue."""
    talking = Task.objects.filter(agent=call.task.agent, conversations__isnull=False)
    rows = talking.filter(conversations__has_key=key).exclude(id=call.task.id)
    return {id: places[key] for id, places in rows.values_list("id", "conversations")}
