"""Starts and joins children. A child is created in the commit that records its start."""

import functools
from uuid import UUID

from counterfoil import codec
from ledger.errors import Invalid
from ledger.format import facts as f
from ledger.format import packing
from ledger.models import Task
from ledger.store import reading
from workers.engine.operations.context import OperationContext
from workers.engine.replay import unseen
from workers.engine.tasks import creation
from workers.engine.work import relatives

DEEPEST = 32


def spawn(call: OperationContext) -> None:
    parent, child = call.task, call.key
    if len(parent.lineage) >= DEEPEST:
        raise Invalid(
            "invalid_input", f"Children may nest {DEEPEST} deep. Use cf.Continue to go on."
        )
    agent = creation.definition(call.argument("agent"), call.history.reaches)
    creation.check_input(agent, codec.for_checking(call.stored["input"]))
    hidden = call.draft.hide(call.stored["input"], agent.document["secret"])
    parts = {
        "arguments": packing.joined(call.stored | {"input": hidden}),
        "result": codec.encode(str(child)),
    }
    call.record(f.ChildStarted, parts, child=child, agent=agent.name)
    create = functools.partial(
        creation.create,
        child,
        f"task:{parent.id}",
        agent,
        call.stored["input"],
        origin=f.Origin(kind="child", task=parent.id),
        lineage=(*parent.lineage, parent.id),
        requesters=parent.requesters,
        on_behalf_of=parent.on_behalf_of,
        hops=parent.hops,
    )
    call.draft.in_transaction(create)


def join(call: OperationContext) -> f.Wait | None:
    """A child that ends after this read appends to our chain, so its end cannot be missed."""
    ids = [UUID(id) for id in call.argument("tasks")]
    columns = ("id", "lineage", "ended", "outcome", "unseen_since")
    rows = list(Task.objects.filter(id__in=ids).values_list(*columns))
    own, sources = str(call.task.id), _fork_sources(call.task.origin)
    children = {
        id: (ended, outcome, id)
        for id, lineage, ended, outcome, _ in rows
        if lineage and (lineage[-1] == own or (ended and lineage[-1] in sources))
    }
    if stranger := next((id for id in ids if id not in children), None):
        raise Invalid("invalid_input", f"Task {stranger} is not a child of this task.")
    if unfinished := [id for id in ids if children[id][0] is None]:
        if call.earlier is None:
            call.record(f.ChildrenAwaited, count=len(ids))
        all_of_them = len(set(unfinished)) == call.task.children
        return f.Wait(kind="children", task=None if all_of_them else unfinished[-1])
    for id in (id for id in ids if call.task.retries and children[id][0] == "failed"):
        fork = relatives.successor(id)
        if fork and fork.ended == "completed":  # It did the failed child's work.
            children[id] = fork.ended, fork.outcome, fork.id
    wanted = [(chain, part) for _, part, chain in children.values() if part]
    stored: dict[str, bytes] = {}
    outcomes = reading.values(wanted, stored, secrets=True)
    call.draft.secrets.learn(stored.values())

    def ending(id: UUID) -> bytes:
        status, part, chain = children[id]
        outcome = b"null"
        if part:
            outcome = outcomes.get(part) or reading.part(chain, part, secrets=True)
        return packing.joined({"status": codec.encode(status), "outcome": outcome})

    result = packing.listed([ending(id) for id in ids])
    if len(result) > codec.MAX_BYTES or packing.depth(result) > codec.MAX_DEPTH:
        raise Invalid("invalid_input", "Together the results pass a value's limits. Join fewer.")
    call.record(f.ChildrenJoined, {"result": result}, count=len(ids))
    if marked := [id for id, *_, unseen_since in rows if unseen_since]:
        unseen.mark_children(call.draft, marked, seen=True)
    return None


def _fork_sources(origin: f.Origin | None) -> set[str]:
    """The ids of a fork's source, that one's source and so on. A fork may join their children."""
    found = set()
    while origin and origin.kind == "fork":
        found.add(str(origin.task))
        origin = relatives.state_of(origin.task).origin
    return found
