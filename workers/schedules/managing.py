"""What people do to schedules. Each change is one commit with its event."""

from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any, get_args
from uuid import UUID, uuid4

from django.db import transaction
from django.db.models import QuerySet

from counterfoil.hosting import NAME_PATTERN
from ledger.access.actors import Actor, May, agent_filter
from ledger.errors import Conflict, Invalid, not_found
from ledger.format import facts as f
from ledger.store import clock, writer
from ledger.store.database import lock
from workers.engine.tasks import creation
from workers.models import Schedule
from workers.schedules import cron, inputs


@dataclass(frozen=True)
class ScheduleChoices:
    """A setting that is None stays as it is, or for a new schedule, takes its default."""

    cron: str | None = None
    zone: str | None = None
    missed: str | None = None
    overlap: str | None = None
    input: object = None


def visible(actor: Actor) -> QuerySet[Schedule]:
    return Schedule.objects.filter(agent_filter(actor.agents(May.SEE))).order_by("agent", "name")


def get(actor: Actor, id: UUID, *, to_change: bool = False) -> Schedule:
    rows = visible(actor).filter(id=id)
    schedule = (rows.select_for_update() if to_change else rows).first()
    if schedule is None:
        raise not_found("schedule", id)
    if to_change:
        actor.require(May.SCHEDULE, schedule.agent)
    return schedule


def named(actor: Actor, agent: str, name: str) -> Schedule:
    found = (agent + name).isprintable() and visible(actor).filter(agent=agent, name=name).first()
    if not found:
        raise not_found("schedule", f"{name[:100]!r} of agent {agent[:100]!r}")
    return found


def shown_input(actor: Actor, schedule: Schedule) -> dict[str, Any] | None:
    """The input without its secret arguments, or None if the actor may not read it."""
    if not actor.may(May.READ, schedule.agent):
        return None
    secrets = {*schedule.secret, *creation.definition(schedule.agent).document["secret"]}
    return {name: value for name, value in inputs.load(schedule).items() if name not in secrets}


def upcoming(schedule: Schedule) -> list[datetime]:
    """The next five ticks."""
    if schedule.next_at is None:
        return []
    later = cron.ticks(schedule.cron, schedule.zone, max(schedule.next_at, clock.now()))
    return [schedule.next_at, *islice(later, 4)]


@transaction.atomic
def add(actor: Actor, agent: str, name: str, choices: ScheduleChoices) -> Schedule:
    actor.require(May.SCHEDULE, agent)
    creation.definition(agent, lambda known: actor.may(May.SCHEDULE, known))
    if not NAME_PATTERN.fullmatch(name := name.strip()):
        rule = "Use up to 100 letters, digits, dots, dashes or underscores."
        raise Invalid("invalid_name", f"{name[:100]!r} cannot name a schedule. {rule}")
    lock(f"schedules of {agent}")
    if Schedule.objects.filter(agent=agent, name=name).exists():
        message = f"Agent {agent} has a schedule named {name}. Change it, or use another name."
        raise Conflict("schedule_exists", message)
    schedule = Schedule(id=uuid4(), agent=agent, name=name, created_at=clock.now())
    _choose(schedule, choices)
    schedule.next_at = _first_tick(schedule)
    input = {} if choices.input is None else choices.input
    _save(actor, schedule, input, f.ScheduleAdded, schedule.next_at)
    return schedule


@transaction.atomic
def change(actor: Actor, id: UUID, choices: ScheduleChoices) -> Schedule:
    """Change the settings. A new expression or zone applies from now."""
    schedule = get(actor, id, to_change=True)
    input = inputs.require_input(schedule) if choices.input is None else inputs.load(schedule)
    before, timing = _settings(schedule, input), (schedule.cron, schedule.zone)
    _choose(schedule, choices)
    first_tick = None
    if schedule.next_at and timing != (schedule.cron, schedule.zone):
        schedule.next_at = first_tick = _first_tick(schedule)
    if choices.input is not None:
        input = inputs.check(creation.definition(schedule.agent), choices.input, clock.now())
    if _settings(schedule, input) != before or inputs.was_erased(schedule):
        _save(actor, schedule, input, f.ScheduleChanged, first_tick)
    return schedule


@transaction.atomic
def pause(actor: Actor, id: UUID) -> Schedule:
    schedule = get(actor, id, to_change=True)
    if schedule.next_at is None:
        raise Conflict("already_paused", f"Schedule {schedule.name} is paused already.")
    schedule.next_at, schedule.skipping = None, 0
    schedule.save()
    writer.record(actor.id, f.SchedulePaused(**schedule.about))
    return schedule


@transaction.atomic
def resume(actor: Actor, id: UUID) -> Schedule:
    """Resume the schedule. Ticks that fell in the pause are not run."""
    schedule = get(actor, id, to_change=True)
    if schedule.next_at is not None:
        raise Conflict("not_paused", f"Schedule {schedule.name} is not paused.")
    inputs.require_input(schedule)
    schedule.next_at = _first_tick(schedule)
    schedule.save()
    writer.record(actor.id, f.ScheduleResumed(**schedule.about, first_tick=schedule.next_at))
    return schedule


@transaction.atomic
def remove(actor: Actor, id: UUID) -> Schedule:
    """Remove the schedule. The tasks that it started go on."""
    schedule = get(actor, id, to_change=True)
    Schedule.objects.filter(id=id).delete()
    writer.record(actor.id, f.ScheduleRemoved(**schedule.about))
    schedule.next_at = None
    return schedule


def _choose(schedule: Schedule, choices: ScheduleChoices) -> None:
    schedule.cron = cron.read(schedule.cron if choices.cron is None else choices.cron)
    schedule.zone = cron.read_zone(schedule.zone if choices.zone is None else choices.zone)
    for field, words in (("missed", get_args(f.Missed)), ("overlap", get_args(f.Overlap))):
        if (word := getattr(choices, field)) is None:
            continue
        if word not in words:
            message = f"{field} cannot be {word[:60]!r}. Use one of: {', '.join(words)}."
            raise Invalid("invalid_schedule", message)
        setattr(schedule, field, word)
    if (schedule.missed, schedule.overlap) == ("all", "skip"):
        raise Invalid(
            "invalid_schedule",
            "Missed ticks cannot all run while overlapping ones are skipped, since the first "
            "would overlap the rest. Let overlapping ticks wait, or allow them.",
        )


def _first_tick(schedule: Schedule) -> datetime:
    return next(cron.ticks(schedule.cron, schedule.zone, clock.now()))


def _settings(schedule: Schedule, input: dict[str, Any]) -> dict[str, Any]:
    chosen = {name: getattr(schedule, name) for name in ("cron", "zone", "missed", "overlap")}
    return schedule.about | chosen | {"input": inputs.fingerprint(schedule, input)}


def _save(
    actor: Actor,
    schedule: Schedule,
    given: object,
    event: type[f.ScheduleSettings],
    first_tick: datetime | None,
) -> None:
    agent = creation.definition(schedule.agent)
    input = inputs.check(agent, given, clock.now())
    schedule.authors = list(dict.fromkeys([*schedule.authors, actor.id]))
    schedule.secret = sorted({*schedule.secret, *agent.document["secret"]} & input.keys())
    inputs.store(schedule, input)
    schedule.save()
    writer.record(actor.id, event(**_settings(schedule, input), first_tick=first_tick))
