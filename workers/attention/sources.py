"""Each kind of item, as a query. Counts and lists both come from these, so they cannot disagree.

Every query starts from a partial or a status index, so its cost follows the number of open items
and not the size of the ledger.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from django.db.models import Exists, F, OuterRef, Q, QuerySet, Subquery

from approvals import questions
from approvals.requests import inboxes
from ledger.access.actors import Actor, May, agent_filter
from ledger.models import Agent, Difference, Intent, Task
from workers.models import Schedule

Kind = Literal[
    "alarm",
    "approval",
    "question",
    "doubt",
    "conflict",
    "verification",
    "compensation",
    "difference",
    "blocked",
    "failed",
    "partial",
    "standing",
    "retrying",
    "paused",
    "overdue",
    "queued",
    "unserved",
    "skipping",
    "slow",
    "checking",
    "restore",
    "undelivered",
]
Section = Literal["mine", "slow", "checking", "others"]
"""What this person can act on, two kinds that only need watching, and what waits for others."""

SLOW = timedelta(seconds=10)
QUEUED = timedelta(minutes=5)
RETRYING = timedelta(minutes=5)
PAUSED = timedelta(hours=1)
SKIPPED_TICKS = 3

_ABILITIES: dict[Kind, May] = {
    "alarm": May.INSPECT,
    "restore": May.INSPECT,
    "undelivered": May.ADMINISTER,
    "approval": May.APPROVE,
    "question": May.ANSWER,
    "doubt": May.RECONCILE,
    "conflict": May.RECONCILE,
    "verification": May.RECONCILE,
    "compensation": May.RECONCILE,
    "difference": May.MATCH,
    "checking": May.RECONCILE,
    "skipping": May.SCHEDULE,
}


def ability(kind: Kind) -> May:
    """The permission needed to act on an item of this kind, or to annotate one."""
    return _ABILITIES.get(kind, May.OPERATE)


@dataclass(frozen=True)
class ItemSource:
    """`since` names the column that dates an item. `asked` selects those put to this person."""

    kind: Kind
    rows: QuerySet[Any]
    open: Q
    since: str = "status_at"
    asked: Q | None = None

    def sections(self, actor: Actor) -> Iterator[tuple[Section, Q]]:
        """Each section that can hold such items for this person, with the filter for it."""
        seen = self.open & agent_filter(actor.agents(May.SEE))
        able = actor.agents(ability(self.kind))
        if self.kind == "slow" or self.kind == "checking":
            yield self.kind, seen
        elif not able:
            yield "others", seen
        else:
            mine = agent_filter(able) & (self.asked or Q())
            yield "mine", self.open & mine
            if self.asked or not actor.may(ability(self.kind)):
                yield "others", seen & ~mine


def sources(actor: Actor, served: Collection[str], now: datetime) -> list[ItemSource]:
    """Every kind but those in `faults`. Times are relative to `now`."""
    intents, doubt, flagged = Intent.objects.all(), Q(status="in_doubt"), Q(flagged=True)
    no_process = Task.objects.filter(id=OuterRef("task"), remote=True, worker=None)
    unattended = Q(next="person") | ~Q(agent__in=served) | Q(Exists(no_process))
    not_undone, conflict = Q(compensation="failed"), Q(conflict__isnull=False)

    tasks = Task.objects.all()
    trying = Q(status__in=("queued", "running")) | Q(waiting_for="timer")

    # An agent has one item, however long its queue is.
    queue = Task.objects.filter(agent=OuterRef("name"), ready_at__isnull=False).order_by("ready_at")
    agents = Agent.objects.annotate(
        agent=F("name"),
        ready_at=Subquery(queue.values("ready_at")[:1]),
        remote=Subquery(queue.values("remote")[:1]),
    )
    on_workers = Q(name__in=served, remote=False)
    # A remote process that is waiting asks again within seconds.
    unclaimed = Q(remote=False, ready_at__lte=now) | Q(ready_at__lte=now - timedelta(seconds=15))
    return [
        ItemSource(
            "approval", inboxes.pending(now), Q(), "created_at", inboxes.addressed_to(actor)
        ),
        ItemSource(
            "question", questions.pending(now), Q(), "created_at", questions.addressed_to(actor)
        ),
        ItemSource("doubt", intents, doubt & unattended),
        ItemSource("checking", intents, doubt & ~unattended),
        ItemSource("compensation", intents, flagged & not_undone),
        ItemSource("conflict", intents, flagged & conflict & ~not_undone),
        ItemSource("verification", intents, flagged & ~conflict & ~not_undone),
        ItemSource("difference", Difference.objects.all(), Q(open=True), "created_at"),
        ItemSource("blocked", tasks, Q(status="blocked")),
        ItemSource("failed", tasks, Q(flagged=True, ended="failed")),
        ItemSource("partial", tasks, Q(flagged=True, ended="completed")),
        ItemSource("standing", tasks, Q(flagged=True, ended="cancelled")),
        ItemSource(
            "retrying", tasks, trying & Q(retrying_since__lte=now - RETRYING), "retrying_since"
        ),
        ItemSource("paused", tasks, Q(status="paused", status_at__lte=now - PAUSED)),
        ItemSource("overdue", tasks, Q(ended=None, due_at__lte=now), "due_at"),
        # A step records nothing until it ends, so a slow call shows only as a task with no events.
        ItemSource("slow", tasks, Q(worker__isnull=False, last_at__lt=now - SLOW), "last_at"),
        ItemSource("queued", agents, on_workers & Q(ready_at__lte=now - QUEUED), "ready_at"),
        ItemSource("unserved", agents, ~on_workers & unclaimed, "ready_at"),
        ItemSource(
            "skipping", Schedule.objects.all(), Q(skipping__gte=SKIPPED_TICKS), "skipping_since"
        ),
    ]
