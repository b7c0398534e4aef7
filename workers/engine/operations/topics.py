"""Publishes a message, which creates one task for each subscriber in the same commit."""

import functools
from uuid import UUID, uuid5

from counterfoil import codec
from ledger.errors import Invalid
from ledger.format import facts as f
from ledger.format import packing
from ledger.models import Agent, Definition
from ledger.store import authorised
from ledger.store.draft import TaskDraft
from workers.engine.operations.context import OperationContext
from workers.engine.tasks import creation, waits

MOST_HOPS = 1000
"""Without this limit, agents that answer each other for ever would escape every budget."""


def publish(call: OperationContext) -> None:
    if call.task.hops >= MOST_HOPS:
        message = f"This task came of {MOST_HOPS:,} messages in a row, which looks like a loop."
        raise Invalid("invalid_input", message)
    topic = call.argument("topic")
    rows = Agent.objects.filter(topics__contains=[topic]).select_related("definition")
    tasks = {}
    for row in rows.order_by("name"):
        if row.definition and topic in row.definition.document["topics"]:
            agent = authorised.agent(row.name, row.definition)
            if topic in agent.document["topics"]:
                tasks[uuid5(call.key, row.name)] = agent
    if not all(call.history.reaches(agent.name) for agent in tasks.values()):
        message = f"Topic {topic} has a subscriber that this account does not reach."
        raise Invalid("invalid_input", f"{message} Ask an admin for the service role on it.")
    secrets = {name for agent in tasks.values() for name in agent.document["secret"]}
    hidden = call.draft.hide(call.stored["message"], secrets)
    parts = {"arguments": packing.joined(call.stored | {"message": hidden})}
    if first := call.history.messages.duplicate(call.draft, call.operation):
        assert isinstance(first.facts, f.MessagePublished)
        parts["result"] = codec.encode(len(first.facts.tasks))
        call.record_repeat(first, parts)
        return
    parts["result"] = codec.encode(len(tasks))
    call.record(f.MessagePublished, parts, topic=topic, tasks=tuple(tasks))
    for id, agent in tasks.items():
        call.draft.in_transaction(functools.partial(_deliver, call, id, agent))


def _deliver(call: OperationContext, id: UUID, agent: Definition) -> None:
    """A message that a subscriber cannot take fails that subscriber's task, not the publisher."""
    publisher, topic, key = call.task, call.argument("topic"), call.argument("key")
    group, position = (None, 0) if key is None else waits.join_group(agent.name, topic, key)

    def wait_for_turn(draft: TaskDraft) -> None:
        if position:
            draft.add(f.TaskSuspended(waits=(waits.TURN,)))

    creation.create(
        id,
        f"task:{publisher.id}",
        agent,
        call.stored["message"],
        wait_for_turn,
        origin=f.Origin(kind="topic", task=publisher.id, topic=topic),
        requesters=publisher.requesters,
        hops=publisher.hops + 1,
        lane=group,
        position=position,
    )
