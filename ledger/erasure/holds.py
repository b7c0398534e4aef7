"""Legal holds, stored as events. A task that a hold covers cannot be erased until its release."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID, uuid4

from django.db import transaction
from django.db.models import BooleanField, Exists, Func, OuterRef, Q, TextField
from django.db.models.functions import Cast

from counterfoil import codec
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.format.events import SYSTEM
from ledger.format.plurals import counted
from ledger.format.records import replace
from ledger.models import Agent, Tag, Task
from ledger.store import cases, reading, writer
from ledger.store.database import lock
from ledger.store.draft import text

LONGEST_REASON = 10_000


@dataclass(frozen=True)
class LegalHold:
    facts: f.HoldPlaced
    by: str
    at: datetime

    @property
    def covers(self) -> Q:
        """A filter for the tasks that the hold names. Their descendants are held too."""
        if self.facts.subject:
            labelled = Tag.objects.filter(kind="subject", value=self.facts.subject)
            return Q(id__in=labelled.values("task"))
        return Q(id=self.facts.task) if self.facts.task else Q(agent=self.facts.agent)

    def count_tasks(self) -> int:
        """How many tasks it covers now, descendants included. Zero suggests a typo."""
        named, id = Task.objects.filter(self.covers), Cast("id", TextField())
        above = Func(OuterRef("lineage"), id, function="jsonb_exists", output_field=BooleanField())
        others = Task.objects.filter(root__in=named.values("root")).exclude(self.covers)
        below = others.filter(Exists(named.filter(above, root=OuterRef("root"))))
        return named.count() + below.count()

    def in_words(self) -> str:
        if count := self.count_tasks():
            return f"It covers {counted(count, 'task')} now."
        advice = " Check the spelling, unless its tasks are yet to come." * bool(self.facts.subject)
        return f"It covers no task now.{advice}"


def take_lock() -> None:
    """Take the lock for holds, periods and erasures, so that no erasure can overtake a hold."""
    lock("erasure")


def ever_placed() -> list[tuple[LegalHold, bool]]:
    """Every hold, with whether it is in force. A damaged event raises, since it may hide a hold."""
    events = reading.system_events([f.HoldPlaced.TYPE, f.HoldReleased.TYPE])
    released = {e.facts.hold for e in events if isinstance(e.facts, f.HoldReleased)}
    return [
        (LegalHold(e.facts, e.header.actor, e.header.at), e.facts.hold not in released)
        for e in events
        if isinstance(e.facts, f.HoldPlaced)
    ]


def in_force() -> list[LegalHold]:
    return [hold for hold, is_in_force in ever_placed() if is_in_force]


def visible(actor: Actor) -> list[LegalHold]:
    actor.require(May.INSPECT)
    return in_force()


def on(tasks: Iterable[Task]) -> dict[UUID, LegalHold]:
    """For each of these tasks that is held, one of the holds that cover it."""
    families = {task.id: {task.id, *(UUID(str(id)) for id in task.lineage)} for task in tasks}
    relatives = Task.objects.filter(id__in=set().union(*families.values()))
    found: dict[UUID, LegalHold] = {}
    for hold in in_force():
        named = set(relatives.filter(hold.covers).values_list("id", flat=True))
        found |= {id: hold for id, family in families.items() if family & named}
    return found


@transaction.atomic
def place(
    actor: Actor,
    reason: str,
    *,
    task: UUID | None = None,
    agent: str | None = None,
    subject: str | None = None,
) -> LegalHold:
    """Place a hold on one task, agent or subject. It also covers tasks that start later."""
    actor.require(May.ADMINISTER)
    if [task, agent, subject].count(None) != 2:
        raise Invalid("invalid_scope", "A hold is on one task, one agent or one data subject.")
    placed = f.HoldPlaced(
        hold=uuid4(),
        task=task and actor.get(Task, task).id,
        agent=None if agent is None else known_agent(agent),
        subject=None if subject is None else cases.tag("subject", checked_subject(subject)),
    )
    why = checked_reason(reason, "Say which matter the hold is for.")
    take_lock()
    for hold in in_force():
        alike = replace(hold.facts, hold=placed.hold, parts={}) == placed
        if alike and words([hold]).get(hold.facts.parts["reason"]) == reason.strip():
            return hold  # The same request, sent twice.
    writer.record(actor.id, placed, reason=why, subject=text(subject and subject.strip()))
    return in_force()[-1]


@transaction.atomic
def release(actor: Actor, id: UUID, reason: str) -> LegalHold:
    actor.require(May.ADMINISTER)
    take_lock()
    found = next((hold for hold in in_force() if hold.facts.hold == id), None)
    if found is None:
        raise Conflict("not_in_force", f"There is no hold {id} in force.")
    why = checked_reason(reason, "Say why the hold is no longer needed.")
    writer.record(actor.id, f.HoldReleased(hold=id), reason=why)
    return found


def words(holds: Iterable[LegalHold]) -> dict[str, str]:
    """The text of the holds' reasons and subjects, by each part's commitment."""
    stored = reading.values([(SYSTEM, c) for hold in holds for c in hold.facts.parts.values()])
    return {commitment: str(codec.decode(part)) for commitment, part in stored.items()}


def known_agent(name: str) -> str:
    known = list(Agent.objects.order_by("name").values_list("name", flat=True))
    if name.strip() not in known:
        message = f"There is no agent {name[:100]!r}. Use: {', '.join(known) or '(none yet)'}."
        raise Invalid("unknown_agent", message)
    return name.strip()


def checked_subject(subject: str) -> str:
    if not (word := cases.checked("subject", subject)):
        raise Invalid("invalid_scope", "Give the data subject, as the tasks are labelled with it.")
    return word


def checked_reason(reason: str, advice: str) -> bytes:
    if len(reason) > LONGEST_REASON:
        raise Invalid("invalid_field", f"A reason takes up to {LONGEST_REASON:,} characters.")
    if (part := text(reason.strip())) is None:
        raise Invalid("reason_required", advice)
    return part
