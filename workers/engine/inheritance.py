"""Works out what a fork takes over from its source, and which effects it could have again.

A fork from a chosen event may repeat what came after it, and its plan lists that. A retry may not.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Q

from counterfoil import ResultNotStored
from counterfoil._protocol import Answer, Raise
from ledger import reading, tables
from ledger.database import query
from ledger.errors import Conflict, Invalid
from ledger.models import Event, Intent, Task
from ledger.pure import facts as f
from ledger.pure.state import IntentState, State
from workers.engine.history import History
from workers.engine.steps import call_id


@dataclass(frozen=True)
class Plan:
    """What a fork would do. `seq` is the first event of its source that it need not agree with."""

    seq: int
    history: History
    inherited: dict[str, Answer]
    repeated: list[IntentState]
    """Effects that have happened, and that it may have again unless a business key stops it."""
    restarted: list[UUID]
    """Children and subscribers' tasks that it may start again."""
    relatives: list[UUID]
    """Other tasks that have had a go at the same work: see `relatives`."""
    elsewhere: list[IntentState]
    """Their effects, certain or in doubt, which it may have again too."""


_RELATIVES = """
WITH RECURSIVE kin (id, source, is_fork) AS (
    SELECT id, source, origin->>'kind' = 'fork' FROM ledger_task WHERE id = %(task)s
    UNION
    SELECT other.* FROM kin, LATERAL (
        SELECT id, source, origin->>'kind' = 'fork' FROM ledger_task
         WHERE kin.is_fork AND id = kin.source
        UNION ALL
        SELECT id, source, true FROM ledger_task
         WHERE source = kin.id AND origin->>'kind' = 'fork') other)
SELECT id FROM kin WHERE id <> %(task)s"""


def relatives(task: UUID) -> list[UUID]:
    """What it was forked from and what was forked from it, at any remove."""
    return [id for (id,) in query(_RELATIVES, {"task": task})]


def failure(task: UUID) -> int | None:
    """The event at which it failed, or began to be wound up."""
    types = (f.TaskFailed.TYPE, f.TaskUnwinding.TYPE)
    events = Event.objects.filter(chain=task, type__in=types).order_by("seq")
    return events.values_list("seq", flat=True).first()


def check_settled(state: State) -> None:
    task = state.task
    if task.erased_at:
        raise reading.was_erased(task.id)
    if task.children:
        message = "It has children that have not ended. Wait for them, or cancel them first."
        raise Conflict("unsettled", message)
    calls = Q(task=task.id)
    if task.root:
        below = Task.objects.filter(root=task.root, lineage__contains=[str(task.id)])
        calls |= Q(task__in=below.values("id"))
    if intent := Intent.objects.filter(calls, status__in=("in_flight", "in_doubt")).first():
        whose = f"Its call of {intent.tool}" if intent.task == task.id else "A child's call"
        message = f"{whose} is {intent.status.replace('_', ' ')}, and a fork could repeat it."
        raise Conflict("unsettled", f"{message} Let it end or settle it first.")


def check_first_retry(task: UUID) -> None:
    """Each retry would do all that was left, and none knows what another has done."""
    if fork := Task.objects.filter(source=task, origin__kind="fork").order_by("created_at").last():
        raise Conflict(
            "already_retried",
            f"Task {fork.id} has already taken this one's work up, and a second retry could repeat "
            "its effects. Retry that task if it failed too, or fork from an event of your choice.",
        )


def for_fork(state: State, seq: int) -> Plan:
    if not 2 <= seq <= state.task.seq:
        raise Invalid("invalid_event", f"Fork from an event between 2 and {state.task.seq}.")
    history, undone = _read(state, seq), _undone(state)
    then = history.current().intents
    if any(intent.id in then and then[intent.id].status == "succeeded" for intent in undone):
        advice = f"Fork from event {min(intent.seq for intent in undone)} or before."
        raise Conflict("compensated", f"Effects before that point were undone. {advice}")
    return _plan(state, seq, history, _answers(history))


def for_retry(state: State) -> Plan:
    """From the failure, or from the first effect that was undone after it."""
    history, undone = _read(state, state.task.seq + 1), _undone(state)
    if any(intent.address not in history.replay.records for intent in undone):
        plan = for_fork(state, min(intent.seq for intent in undone))  # An earlier continuation.
    else:
        plan = _from_failure(state, history, undone)
    for intent in plan.repeated:
        if intent.key is None or intent.key_lifetime is not None:
            raise Conflict(
                "would_repeat",
                f"Its call of {intent.tool} had an effect that a retry would have again. "
                f"If that is what you want, fork from event {plan.seq}.",
            )
    if plan.restarted:
        raise Conflict(
            "would_repeat",
            f"It started task {plan.restarted[0]}, whose work a retry would start again. "
            f"If that is what you want, fork from event {plan.seq}.",
        )
    return plan


def _from_failure(state: State, history: History, undone: list[IntentState]) -> Plan:
    """What succeeded after that point, even once the task had ended, is kept for if it is asked."""
    end = failure(state.task.id) or state.task.seq
    answers, records = _answers(history), history.replay.records

    def can_run_again(address: str) -> bool:
        answer = answers[address]
        if isinstance(answer, Raise):
            return answer.code != ResultNotStored.code
        return records[address].kind == "step"  # A reply that failed a check.

    blamed = getattr(reading.event(state.task.id, end).facts, "addresses", ())
    failed = [address for address in blamed if address in answers and can_run_again(address)]
    seq = min([end, *(answers[a].order for a in failed), *(intent.seq for intent in undone)])
    again = {*failed, *(intent.address for intent in undone)}
    kept = {
        address: answer
        for address, answer in answers.items()
        if address not in again
        and (answer.order < seq or not (isinstance(answer, Raise) and can_run_again(address)))
    }
    return _plan(state, seq, history, kept)


def _read(state: State, until: int) -> History:
    (history := History(state.task.id)).load_until(until)
    return history


def _undone(state: State) -> list[IntentState]:
    return [i for i in state.intents.values() if i.compensation in ("started", "done")]


def _answers(history: History) -> dict[str, Answer]:
    """In the order that they came. That the source withdrew a call is no answer to the fork's."""
    found: dict[str, Answer] = {}
    for address, record in history.replay.records.items():
        facts = record.facts
        if isinstance(facts, f.IntentCreated):
            intent = history.current().intents[facts.intent]
            wanted = intent.status != "withdrawn"
            answer = history.replay.ending(intent) if wanted else None
        elif isinstance(facts, f.QuestionClosed) and facts.why == "withdrawn":
            answer = None
        else:
            answer = history.answer(address)
        if answer and "+" not in address and "/undo-" not in address:
            found[address] = answer
    return dict(sorted(found.items(), key=lambda pair: pair[1].order))


def _plan(state: State, seq: int, history: History, inherited: dict[str, Answer]) -> Plan:
    continuation = history.current().task.continuation
    effects = (*_inherited_effects(state), *sorted(state.intents.values(), key=lambda i: i.seq))

    def may_recur(intent: IntentState) -> bool:
        return (
            bool(intent.result or intent.attempts_in("in_flight", "in_doubt"))
            and not intent.undoes
            and intent.compensation != "done"
            and int(intent.address.partition("/")[0]) >= continuation
            and intent.address not in inherited
        )

    repeated, others = list(filter(may_recur, effects)), relatives(state.task.id)
    theirs = Intent.objects.filter(task__in=others).exclude(id__in=[i.id for i in repeated])
    elsewhere = list(filter(may_recur, map(tables.INTENTS.of, theirs.order_by("created_at"))))
    restarted: list[UUID] = []
    for facts in _facts(state, seq, f.ChildStarted, f.MessagePublished):
        if (
            isinstance(facts, f.ChildStarted | f.MessagePublished)
            and facts.address not in inherited
        ):
            restarted += [facts.child] if isinstance(facts, f.ChildStarted) else facts.tasks
    return Plan(seq, history, inherited, repeated, restarted, others, elsewhere)


def _inherited_effects(state: State) -> list[IntentState]:
    """If the source is itself a fork, the intents of its forebears that it took over."""
    addresses = [
        facts.address
        for facts in _facts(state, 1, f.CallInherited)
        if isinstance(facts, f.CallInherited) and facts.kind == "tool"
    ]
    found: dict[str, IntentState] = {}
    origin = state.task.origin
    while addresses and origin and origin.kind == "fork":
        ids = [call_id(origin.task, address) for address in addresses if address not in found]
        found |= {row.address: tables.INTENTS.of(row) for row in Intent.objects.filter(id__in=ids)}
        origin = tables.TASKS.of(Task.objects.get(id=origin.task)).origin
    return [found[address] for address in addresses if address in found]


def _facts(state: State, since: int, *kinds: type[f.Facts]) -> Iterator[f.Facts]:
    types = [kind.TYPE for kind in kinds]
    events = Event.objects.filter(chain=state.task.id, seq__gte=since, type__in=types)
    for seq in events.order_by("seq").values_list("seq", flat=True):
        yield reading.event(state.task.id, seq).facts
