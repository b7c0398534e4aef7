"""Erasure that a person asks for: of one task, or of every task with a data subject.

It is previewed first. What is then erased is what the preview showed, all of it or none.
"""

import contextlib
import hashlib
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID, uuid4

from django.db import transaction

from counterfoil import _codec
from ledger import cases, jobs, reading, writer
from ledger.access import Actor, May
from ledger.database import query
from ledger.erasure import copies, holds, marking, purging
from ledger.errors import Conflict, Invalid, StartupError
from ledger.models import Log, Purge, Task
from ledger.pure import facts as f
from ledger.pure.events import SYSTEM, Damaged
from ledger.sealing import sealer

_NAMED = 10
_COUNTS = """
SELECT chain, count(*) FROM ledger_part WHERE chain = ANY(%(tasks)s::uuid[]) GROUP BY chain"""


@dataclass(frozen=True)
class Entry:
    task: Task
    why: copies.Why
    only: frozenset[str] | None
    """None if all of the task's payloads go."""
    parts: int
    obstacle: str | None


@dataclass(frozen=True)
class Plan:
    entries: list[Entry]
    kept: list[Task]
    """Tasks that had the same data first, or got it by themselves, and so are no copies."""
    exports: int
    old_holds: list[str]
    """The parts in which released holds name the subject."""

    @property
    def refused(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.obstacle]

    @property
    def parts(self) -> int:
        return sum(entry.parts for entry in self.entries) + len(self.old_holds)

    @property
    def digest(self) -> str:
        lines = sorted(f"{e.task.id} {e.parts} {sorted(e.only or ())}" for e in self.entries)
        return hashlib.sha256("\n".join([*lines, *self.old_holds]).encode()).hexdigest()


@dataclass(frozen=True)
class Erasure:
    facts: f.ErasureRequested
    seq: int
    by: str
    at: datetime
    reason: str | None
    pending: bool
    """Some of its parts wait to be sealed and deleted."""


def preview(actor: Actor, task: UUID | None = None, subject: str | None = None) -> Plan:
    actor.require(May.ADMINISTER)
    if (task is None) == (subject is None):
        raise Invalid("invalid_scope", "Give either one task or one data subject to erase.")
    if task:
        return _plan([actor.get(Task, task)], [])
    subject = holds.checked_subject(subject or "")
    tasks = Task.objects.filter(id__in=cases.tagged("subject", subject))
    named = [
        (SYSTEM, hold.facts.parts["subject"])
        for hold, stands in holds.ever_placed()
        if not stands and hold.facts.subject == cases.tag("subject", subject)
    ]
    return _plan(list(tasks.order_by("created_at", "id")), sorted(reading.stored_parts(named)))


def _plan(asked: list[Task], old_holds: list[str]) -> Plan:
    found = copies.trace(asked)
    ids = {copy.task.id for copy in found}
    counts = dict(query(_COUNTS, {"tasks": list(ids)}))
    obstacles = marking.obstacles([copy.task for copy in found])
    entries = [
        Entry(
            copy.task,
            copy.why,
            None if copy.parts is None else frozenset(copy.parts),
            counts[copy.task.id] if copy.parts is None else len(copy.parts),
            obstacles.get(copy.task.id),
        )
        for copy in found
        if copy.task.id in counts and not copy.task.erased_at
    ]
    chains = [entry.task.id for entry in entries] + ([SYSTEM] if old_holds else [])
    whole = {copy.task.id for copy in found if copy.parts is None}
    kept = Task.objects.filter(id__in=copies.originals(asked) - whole, erased_at=None)
    exports = len(jobs.exports_holding(chains))
    return Plan(entries, list(kept.order_by("created_at", "id")), exports, old_holds)


def erase(
    actor: Actor, reason: str, digest: str, task: UUID | None = None, subject: str | None = None
) -> Erasure:
    """`digest` is that of the preview."""
    with transaction.atomic():
        actor.require(May.ADMINISTER)
        holds.take_turn()
        marking.hold_still([entry.task.id for entry in preview(actor, task, subject).entries])
        _require_erasable(plan := preview(actor, task, subject), digest)
        why = holds.checked_reason(reason, "Say why it is erased, without naming the person.")
        for entry in plan.entries:
            marking.require_sound(entry.task.id, parts=False)
        # First, so that no checkpoint can cover an erasure without its request.
        asked = f.ErasureRequested(
            request=(request := uuid4()), task=task, tasks=len(plan.entries), erased=plan.parts
        )
        writer.record(actor.id, asked, reason=why)
        seq = Log.objects.get().seq
        for entry in plan.entries:
            ground = "request" if entry.why == "asked" else "inherited"
            marking.mark(actor.id, entry.task.id, request, ground, entry.only)  # type: ignore[arg-type]
        if plan.old_holds:
            only = tuple(plan.old_holds)
            writer.record(actor.id, f.PartsErased(request=request, why="request", only=only))
            Purge.objects.create(chain=SYSTEM, seq=Log.objects.get().seq, request=request)
        transaction.on_commit(lambda: _finish(actor))
    return history(actor, before=seq + 1, limit=1)[0]


def _require_erasable(plan: Plan, digest: str) -> None:
    if refused := plan.refused:
        named = " ".join(f"Task {entry.task.id} {entry.obstacle}." for entry in refused[:_NAMED])
        more = f" The preview lists {len(refused) - _NAMED:,} more." if refused[_NAMED:] else ""
        raise Conflict("not_erasable", f"Nothing was erased. {named}{more}")
    if not plan.parts:
        message = "No payload is stored for that. It was erased already, or is spelt otherwise."
        raise Conflict("nothing_to_erase", message)
    if digest.strip().lower() != plan.digest:
        message = "What would be erased is not what that preview showed. Look at it again."
        raise Conflict("stale_preview", message)


def _finish(actor: Actor) -> None:
    """A watchdog does this too, as soon as the log can be sealed."""
    with contextlib.suppress(Conflict, Damaged, OSError, StartupError):
        sealer.seal(actor.id)
        while purging.purge():
            pass


def history(actor: Actor, before: int | None = None, limit: int = 20) -> list[Erasure]:
    """Newest first, from before that event of the system chain."""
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
            str(_codec.decode(said))
            if (said := reasons.get(event.facts.parts["reason"]))
            else None,
            event.facts.request in pending,
        )
        for event in events
        if isinstance(event.facts, f.ErasureRequested)
    ]
