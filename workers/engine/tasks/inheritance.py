"""Decides which answers a fork inherits from its source, and when no fork may be made.

A fork from event N is a new task with its source's input or saved state. Each call that had an
answer before N is copied into the fork's chain as `call.inherited`, at the same address. The fork
replays those like its own calls, and runs normally from there. It inherits no approval, unread
signal or idempotency key. What the source did from N on is hidden from the fork, so the same call
gets that result and is not sent again (see `workers.engine.work`).

A fork is refused while a call of the source may still land, since the fork could repeat it, and if
an effect before N was undone or reversed, since the fork would assume that it stands.
"""

from collections.abc import Iterable

from django.db.models import Q

from counterfoil.protocol import Answer
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.format.state import State
from ledger.models import Intent, Task
from ledger.store import reading
from workers.engine.replay.history import History
from workers.engine.tasks import outlines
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
    """Read and check every event and payload that a fork from `seq` would rely on."""
    _check_point(state, seq)
    history = History(state.task.id)
    history.load_until(seq)
    check_nothing_undone(history)
    return history


def outline_before(state: State, seq: int) -> outlines.Outline:
    """What a fork from `seq` would inherit. It reads no payload, unless some were erased."""
    _check_point(state, seq)
    if reading.events_of(state.task.id, [f.PartsErased.TYPE]):
        history_before(state, seq)
    outline = outlines.at(state.task.id, seq - 1)
    _check_effects_stand(outline.state, outline.calls.values())
    return outline


def _check_point(state: State, seq: int) -> None:
    if not 2 <= seq <= state.task.seq:
        raise Invalid("invalid_event", f"Fork from an event between 2 and {state.task.seq}.")


def check_nothing_undone(history: History) -> None:
    then, replay = history.current(), history.replay
    calls = (outlines.settled_call(record, replay, then) for record in replay.records.values())
    _check_effects_stand(then, filter(None, calls))


def _check_effects_stand(then: State, calls: Iterable[outlines.SettledCall]) -> None:
    task = then.task
    began = {call.held: call.began for call in calls if call.held}
    # A long task's own calls are too many to name in a query.
    others = began.keys() - Intent.objects.filter(task=task.id).values_list("id", flat=True)
    children = relatives.states(Task.objects.filter(id__in=others))
    below = {child.id: began[child.id] for child in children}
    for other in relatives.states(relatives.descendants(children)):
        below[other.id] = next(below[id] for id in other.lineage if id in below)

    def relied_on_from(effect: Intent) -> int | None:
        if effect.task == task.id and int(effect.address.partition("/")[0]) < task.continuation:
            as_then = then.intents.get(effect.id)
            if as_then is None or as_then.result:  # The saved state carries it.
                return effect.seq
        # A child that undid its own effects ended by saying so, and a fork inherits that ending.
        is_unnoticed = effect.status == "reversed" or effect.undoer
        return began.get(effect.id) or (below.get(effect.task) if is_unnoticed else None)

    rows = Intent.objects.filter(
        Q(task__in=[task.id, *below]) | Q(id__in=others),
        Q(compensation__in=("started", "done")) | Q(status="reversed"),
    )
    effects = rows.only("task", "seq", "address", "status", "undoer")
    if taken_back := [(seq, e.status) for e in effects if (seq := relied_on_from(e))]:
        advice = f"Fork from event {min(taken_back)[0]} or before."
        how = "reversed" if any(status == "reversed" for _, status in taken_back) else "undone"
        raise Conflict("compensated", f"Effects before that point were {how}. {advice}")


def answers(history: History) -> dict[str, Answer]:
    """The answers to inherit, by address, in the order that they came."""
    found: dict[str, Answer] = {}
    state, replay = history.current(), history.replay
    for address, record in replay.records.items():
        if not outlines.is_inherited(record, replay, state):
            continue
        if isinstance(record.facts, f.IntentCreated):
            answer = replay.ending(state.intents[record.facts.intent], state)
        else:
            answer = history.answer(address)
        if answer:
            found[address] = answer
    return dict(sorted(found.items(), key=lambda pair: pair[1].order))
