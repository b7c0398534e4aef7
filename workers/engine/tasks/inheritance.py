"""Decides which answers a fork inherits from its source, and when no fork may be made.

A fork from event N is a new task with its source's input or saved state. Each call that had an
answer before N is copied into the fork's chain as `call.inherited`, at the same address. The fork
replays those like its own calls, and runs normally from there. It inherits no approval, unread
signal or idempotency key. What the source did from N on is hidden from the fork, so the same call
gets that result and is not sent again (see `workers.engine.work`).

A fork is refused while a call of the source may still land, since the fork could repeat it, and if
an effect before N was undone or reversed, since the fork would assume that it stands.
"""

from django.db.models import Q

from counterfoil.protocol import Answer
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.format.state import State
from ledger.models import Intent, Task
from ledger.store import reading
from workers.engine.replay.history import History
from workers.engine.work import relatives


def check_settled(state: State) -> None:
    task = state.task
    if task.erased_at:
        raise reading.was_erased(task.id)
    if task.unwinding:
        raise Conflict("unsettled", "It is being wound up. Wait until that has ended.")
    if task.children:
        message = "It has children that have not ended. Wait for them, or cancel them first."
        raise Conflict("unsettled", message)
    calls = Q(task=task.id) | Q(task__in=relatives.descendants([task]).values("id"))
    if intent := Intent.objects.filter(calls, status__in=("in_flight", "in_doubt")).first():
        whose = f"Its call of {intent.tool}" if intent.task == task.id else "A child's call"
        message = f"{whose} is {intent.status.replace('_', ' ')}, and a fork could repeat it."
        raise Conflict("unsettled", f"{message} Let it end or settle it first.")


def history_before(state: State, seq: int) -> History:
    if not 2 <= seq <= state.task.seq:
        raise Invalid("invalid_event", f"Fork from an event between 2 and {state.task.seq}.")
    history = History(state.task.id)
    history.load_until(seq)
    check_nothing_undone(history)
    return history


def check_nothing_undone(history: History) -> None:
    then, records = history.current(), history.replay.records.values()
    answered = (record for record in records if history.replay.is_settled(record, then))
    began = {id: r.began for r in answered if (id := relatives.held_by(then.task, r.facts))}
    for intent in then.intents.values():  # The saved state carries earlier continuations.
        if int(intent.address.partition("/")[0]) < then.task.continuation and intent.result:
            began[intent.id] = intent.seq
    children = relatives.states(Task.objects.filter(id__in=began))
    for task in relatives.states(relatives.descendants(children)):
        began[task.id] = next(began[id] for id in task.lineage if id in began)
    held = Intent.objects.filter(Q(id__in=began) | Q(task__in=began))
    undone = held.filter(compensation__in=("started", "done"))
    # A child that undid its own effects ended by saying so, and a fork inherits that ending.
    unnoticed = undone.filter(Q(id__in=began) | Q(undoer__isnull=False))
    taken = (unnoticed | held.filter(status="reversed")).values_list("id", "task")
    if first := min((began.get(id) or began[task] for id, task in taken), default=None):
        advice = f"Fork from event {first} or before."
        how = "reversed" if held.filter(status="reversed").exists() else "undone"
        raise Conflict("compensated", f"Effects before that point were {how}. {advice}")


def answers(history: History) -> dict[str, Answer]:
    """The answers to inherit, by address, in the order that they came."""
    found: dict[str, Answer] = {}
    state, replay = history.current(), history.replay
    for address, record in replay.records.items():
        is_marker = "+" in address and record.name not in ("timer", "clock")
        if is_marker or "/undo-" in address or replay.was_withdrawn(record, state):
            continue
        if isinstance(record.facts, f.IntentCreated):
            answer = replay.ending(state.intents[record.facts.intent], state)
        else:
            answer = history.answer(address)
        if answer:
            found[address] = answer
    return dict(sorted(found.items(), key=lambda pair: pair[1].order))
