"""Erasure that a person asks for: of one task, or of every task with a data subject.

A preview comes first. The erasure then removes exactly what that preview showed, or nothing.
"""

import contextlib
import hashlib
import itertools
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID, uuid4

from django.db import transaction
from django.db.models import Count, Exists, OuterRef

from counterfoil import codec
from ledger import jobs
from ledger.access.actors import Actor, May
from ledger.erasure import copies, holds, hooks, in_use, marking, matching, purging
from ledger.erasure.hooks import ScheduleInput
from ledger.errors import Conflict, Invalid, StartupError
from ledger.format import facts as f
from ledger.format.events import SYSTEM, Damaged
from ledger.models import Log, Part, Purge, Tag, Task
from ledger.sealing import sealer
from ledger.store import cases, reading, writer
from ledger.store.queries.erasure import lock_tasks

MAY_REMAIN = (
    "What an agent's code made of the data in another task, such as a summary or a total.",
    "Unrelated tasks that have the data and are not labelled with the subject.",
    "Who did what and when, the names of agents, tools and schedules, and keyed hashes.",
    "The amounts that a cap still counts, encrypted, until its window has passed.",
    "Downloaded exports, backups, and whatever the tools sent to other systems.",
)
"""What no erasure reaches. Every preview and every result says so."""

_NAMED = 10


@dataclass(frozen=True)
class PlannedTask:
    task: Task
    why: copies.Why
    only: frozenset[str] | None
    """The parts to erase, or None for all of the task's."""
    parts: int
    obstacle: str | None


@dataclass(frozen=True)
class Plan:
    scope: str
    """The task's id, or the keyed hash of the subject."""
    entries: list[PlannedTask]
    kept: list[Task]
    """Tasks that had the same data first, or got it by themselves, and so are no copies."""
    exports: int
    old_holds: list[str]
    """The parts in which released holds name the subject."""
    schedules: list[ScheduleInput]
    """Schedules whose input names the subject. Each loses its input, and is paused."""
    kept_schedules: list[ScheduleInput]
    """Other schedules that started an erased task, and may start another like it."""
    held_schedules: list[str]
    """Why some of `schedules` cannot be erased now."""

    @property
    def refused(self) -> list[PlannedTask]:
        return [entry for entry in self.entries if entry.obstacle]

    @property
    def obstacles(self) -> list[str]:
        return [f"Task {e.task.id} {e.obstacle}." for e in self.refused] + self.held_schedules

    @property
    def parts(self) -> int:
        others = len(self.old_holds) + len(self.schedules)
        return sum(entry.parts for entry in self.entries) + others

    @property
    def digest(self) -> str:
        lines = sorted(f"{e.task.id} {e.parts} {sorted(e.only or ())}" for e in self.entries)
        lines += [f"{schedule.id} {schedule.version}" for schedule in self.schedules]
        return hashlib.sha256("\n".join([self.scope, *lines, *self.old_holds]).encode()).hexdigest()


@dataclass(frozen=True)
class Erasure:
    facts: f.ErasureRequested
    seq: int
    by: str
    at: datetime
    reason: str | None
    pending: bool
    """Whether some of its parts are still stored, because the erasure is not sealed yet."""


def preview(actor: Actor, task: UUID | None = None, subject: str | None = None) -> Plan:
    actor.require(May.ADMINISTER)
    if (task is None) == (subject is None):
        raise Invalid("invalid_scope", "Give either one task or one data subject to erase.")
    if task:
        return _plan([actor.get(Task, task)], None, [])
    subject = holds.checked_subject(subject or "")
    tasks = Task.objects.filter(id__in=cases.tagged("subject", subject))
    named = [
        (SYSTEM, hold.facts.parts["subject"])
        for hold, is_in_force in holds.ever_placed()
        if not is_in_force and hold.facts.subject == cases.tag("subject", subject)
    ]
    asked = list(tasks.order_by("created_at", "id"))
    return _plan(asked, subject, sorted(reading.stored_parts(named)))


def _plan(asked: list[Task], subject: str | None, old_holds: list[str]) -> Plan:
    scope = cases.tag("subject", subject) if subject else str(asked[0].id)
    inputs, suspects = hooks.schedule_inputs(), list[UUID]()
    schedules = [schedule for schedule, input in inputs if _names(input, subject)]
    for schedule in schedules:
        ticks = Task.objects.filter(agent=schedule.agent, starter=f"schedule:{schedule.id}")
        suspects += ticks.filter(erased_at=None).values_list("id", flat=True)
    found = copies.trace(asked, subject, suspects + _orphans(subject))
    ids = {copy.task.id for copy in found}
    counts = dict(Part.objects.filter(chain__in=ids).values_list("chain").annotate(n=Count("*")))
    # A task that has expired keeps one part, with the hashes of its subjects.
    found_now = [c for c in found if c.task.id in counts and (c.task.case or not c.task.erased_at)]
    tasks = [copy.task for copy in found_now]
    obstacles = in_use.obstacles(tasks) | marking.obstacles(tasks)
    entries = [
        PlannedTask(
            copy.task,
            copy.why,
            None if copy.parts is None else frozenset(copy.parts),
            counts[copy.task.id] if copy.parts is None else len(copy.parts),
            obstacles.get(copy.task.id),
        )
        for copy in found_now
    ]
    chains = [entry.task.id for entry in entries] + ([SYSTEM] if old_holds else [])
    whole = {copy.task.id for copy in found if copy.parts is None}
    kept = Task.objects.filter(id__in=copies.originals(asked) - whole, erased_at=None)
    starters = {task.starter for task in asked}
    return Plan(
        scope=scope,
        entries=entries,
        kept=list(kept.order_by("created_at", "id")),
        exports=len(jobs.exports_holding(chains)),
        old_holds=old_holds,
        schedules=schedules,
        kept_schedules=[
            schedule
            for schedule, input in inputs
            if f"schedule:{schedule.id}" in starters
            and schedule not in schedules
            and input not in (b"{}", b"null")
        ],
        held_schedules=[
            f"Schedule {schedule.name} is under legal hold {hold.facts.hold}."
            for schedule in schedules
            for hold in holds.in_force()
            if hold.facts.subject == scope or hold.facts.agent == schedule.agent
        ],
    )


def _names(stored: bytes, subject: str | None) -> bool:
    return bool(subject and matching.occurs(matching.pattern(subject), matching.text_of(stored)))


def _orphans(subject: str | None) -> list[UUID]:
    """Tasks whose input names the subject, and that were started by an erased, unlabelled task.

    Under format 1 a task lost its subjects when it expired, so nothing else leads to its children.
    """
    labelled = Tag.objects.filter(task=OuterRef("id"), kind="subject")
    sources = Task.objects.filter(~Exists(labelled), id=OuterRef("source")).exclude(erased_at=None)
    tasks = Task.objects.filter(Exists(sources), source__isnull=False, erased_at=None)
    places, found = tasks.values_list("id", "input").iterator(), list[UUID]()
    while subject and (batch := list(itertools.islice(places, 500))):
        inputs = reading.values(batch, secrets=True)
        found += [id for id, input in batch if _names(inputs.get(input, b""), subject)]
    return found


def erase(
    actor: Actor, reason: str, digest: str, task: UUID | None = None, subject: str | None = None
) -> Erasure:
    """Erase what the preview with this `digest` showed. If that has changed, erase nothing."""
    with transaction.atomic():
        actor.require(May.ADMINISTER)
        holds.take_lock()
        lock_tasks([entry.task.id for entry in preview(actor, task, subject).entries])
        _require_erasable(plan := preview(actor, task, subject), digest)
        why = holds.checked_reason(reason, "Say why it is erased, without naming the person.")
        if subject and _names(why, holds.checked_subject(subject)):
            raise Invalid(
                "invalid_field",
                "Nothing was erased. The reason names the person, and a reason is kept for ever. "
                "Refer to their request instead, as in: Request 17",
            )
        for entry in plan.entries:
            marking.require_intact(entry.task.id, parts=False)
        # Record the request first, so that no checkpoint covers an erasure without it.
        asked = f.ErasureRequested(
            request=(request := uuid4()), task=task, tasks=len(plan.entries), erased=plan.parts
        )
        writer.record(actor.id, asked, reason=why)
        seq = Log.objects.get().seq
        for entry in plan.entries:
            ground = "request" if entry.why == "asked" else "inherited"
            marking.mark(actor.id, entry.task.id, request, ground, entry.only)  # type: ignore[arg-type]
        for schedule in plan.schedules:
            hooks.erase_schedule_input(actor.id, schedule.id)
        if plan.old_holds:
            only = tuple(plan.old_holds)
            writer.record(actor.id, f.PartsErased(request=request, why="request", only=only))
            Purge.objects.create(chain=SYSTEM, seq=Log.objects.get().seq, request=request)
        transaction.on_commit(lambda: _finish(actor))
    return history(actor, before=seq + 1, limit=1)[0]


def _require_erasable(plan: Plan, digest: str) -> None:
    if refused := plan.obstacles:
        named = " ".join(refused[:_NAMED])
        more = f" The preview lists {len(refused) - _NAMED:,} more." if refused[_NAMED:] else ""
        raise Conflict("not_erasable", f"Nothing was erased. {named}{more}")
    if not plan.parts:
        message = "Nothing was found. It was erased already, or no task is labelled with it."
        raise Conflict("nothing_to_erase", message)
    if digest.strip().lower() != plan.digest:
        message = "What would be erased is not what that preview showed. Look at it again."
        raise Conflict("stale_preview", message)


def _finish(actor: Actor) -> None:
    """Seal the erasure and delete its parts now. If that fails, a watchdog does it later."""
    with contextlib.suppress(Conflict, Damaged, OSError, StartupError):
        sealer.seal(actor.id)
        while purging.purge():
            pass


def history(actor: Actor, before: int | None = None, limit: int = 20) -> list[Erasure]:
    """The erasures before event number `before` of the system chain, newest first."""
    actor.require(May.INSPECT)
    events = reading.latest_system_events(f.ErasureRequested.TYPE, before, limit)
    reasons = reading.values([(SYSTEM, event.facts.parts["reason"]) for event in events])
    pending = set(Purge.objects.values_list("request", flat=True).distinct())
    return [
        Erasure(
            event.facts,
            event.header.seq,
            event.header.actor,
            event.header.at,
            str(codec.decode(said)) if (said := reasons.get(event.facts.parts["reason"])) else None,
            event.facts.request in pending,
        )
        for event in events
        if isinstance(event.facts, f.ErasureRequested)
    ]
