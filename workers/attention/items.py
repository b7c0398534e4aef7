"""Counts, lists and finds items, each in a fixed number of queries."""

import functools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args
from uuid import UUID

from django.db.models import Count, F, Q, QuerySet, TextField, Value
from django.db.models.functions import Cast

from ledger.access.actors import EVERY_AGENT, Actor
from ledger.errors import Invalid, NotFound
from ledger.format.events import SYSTEM
from ledger.models import Agent, Task
from ledger.sealing import alarms
from ledger.store import clock
from ledger.store.queries import compiled
from workers.attention import faults
from workers.attention.sources import ItemSource, Kind, Section, sources
from workers.models import Process

KINDS: tuple[Kind, ...] = get_args(Kind)
Place = tuple[datetime, str, str]
"""An item's position in the order: its `since`, its kind and its subject."""


@dataclass(frozen=True)
class Item:
    """`row` is an approval, a question, an intent, a task, an agent, a schedule or a fault."""

    kind: Kind
    subject: str
    section: Section
    since: datetime
    row: Any

    @property
    def task(self) -> UUID | None:
        return self.row.id if isinstance(self.row, Task) else getattr(self.row, "task", None)

    @property
    def agent(self) -> str | None:
        return self.row.name if isinstance(self.row, Agent) else getattr(self.row, "agent", None)

    @property
    def scope(self) -> str:
        return self.agent or EVERY_AGENT

    @property
    def chain(self) -> UUID:
        return self.task or SYSTEM

    @property
    def cursor(self) -> str:
        since = f"{self.since:%Y%m%dT%H%M%S.%f%z}".replace("+0000", "Z")
        return f"{since}~{self.kind}~{self.subject}"


class Board:
    """The items that one person can see, at one moment."""

    def __init__(self, actor: Actor, served: Collection[str] | None = None) -> None:
        self.actor = actor
        if served is None:
            served = frozenset().union(*Process.alive("worker").values_list("agents", flat=True))
        self._served, self._now = frozenset(served), clock.now()

    @functools.cached_property
    def _sources(self) -> dict[Kind, ItemSource]:
        return {source.kind: source for source in sources(self.actor, self._served, self._now)}

    @functools.cached_property
    def alarms(self) -> list[alarms.Alarm]:
        return alarms.visible(self.actor)

    @functools.cached_property
    def _faults(self) -> dict[Place, Item]:
        return {
            (since, kind, subject): Item(kind, subject, "mine", since, row)
            for kind, subject, since, row in faults.visible(self.actor, self.alarms)
        }

    def counts(self, *sections: Section) -> dict[tuple[Section, Kind], int]:
        """How many items each of these sections has of each kind. Zeros are left out."""
        actor, found = self.actor, {}
        grants = frozenset(actor.grants.items())
        if counting := _counting(actor.id, grants, actor.groups, self._served, sections):
            found = {(s, k): count for s, k, count in counting(self._now)}
        if "mine" in sections:
            found |= Counter(("mine", item.kind) for item in self._faults.values())
        return {(s, k): found[s, k] for s in sections for k in KINDS if found.get((s, k))}

    def oldest(
        self, section: Section, kinds: Collection[Kind], limit: int, after: str | None = None
    ) -> list[Item]:
        """A page of items. `after` is an item's `cursor`, which works even once it is settled."""
        start = _place(after) if after else None
        if not kinds:
            return []
        places = [
            _following(rows, source, start).values_list(source.since, _text(source.kind), _SUBJECT)
            .order_by(source.since, "pk")[:limit]
            for _, source, rows in self._parts([section], kinds)
        ]  # fmt: skip
        found: list[Place] = list(_union(places))
        if section == "mine":
            own = (place for place in self._faults if place[1] in kinds)
            found += [place for place in own if start is None or place > start]
        return self._load(section, sorted(found)[:limit])

    def find(self, kind: str, subject: str) -> Item | None:
        if kind in faults.KINDS:
            named = (kind, subject.lower())
            return next((item for place, item in self._faults.items() if place[1:] == named), None)
        for section, source, rows in self._parts(get_args(Section), [kind]):
            if (key := _key(source, subject)) and (row := rows.filter(pk=key).first()):
                return Item(source.kind, str(key), section, getattr(row, source.since), row)
        return None

    def get(self, kind: str, subject: str) -> Item:
        if item := self.find(kind, subject):
            return item
        message = "There is no such item that this account can see. It may have been settled."
        raise NotFound("not_found", message)

    def _parts(
        self, sections: Collection[Section], kinds: Collection[str]
    ) -> Iterator[tuple[Section, ItemSource, QuerySet[Any]]]:
        for source in self._sources.values():
            for section, which in source.sections(self.actor) if source.kind in kinds else ():
                if section in sections:
                    yield section, source, source.rows.filter(which)

    def _load(self, section: Section, places: Sequence[Any]) -> list[Item]:
        rows: dict[tuple[Any, str], Any] = {}
        models = {kind: source.rows.model for kind, source in self._sources.items()}
        for model in {models[kind] for _, kind, _ in places if kind in models}:
            keys = [subject for _, kind, subject in places if models.get(kind) is model]
            rows |= {(model, str(row.pk)): row for row in model.objects.filter(pk__in=keys)}
        return [
            Item(kind, subject, section, since, rows[models[kind], subject])
            if kind in models
            else self._faults[since, kind, subject]
            for since, kind, subject in places
        ]


def queues(items: Sequence[Item], now: datetime) -> dict[str, int]:
    """How many tasks are ready for each agent that an item is about."""
    names = [item.subject for item in items if isinstance(item.row, Agent)]
    ready = Task.objects.filter(agent__in=names, ready_at__lte=now)
    return dict(ready.values_list("agent").annotate(n=Count("*")))


_SUBJECT = Cast(F("pk"), TextField())


@functools.lru_cache(maxsize=512)
def _counting(
    actor_id: str,
    grants: frozenset[tuple[str, frozenset[str]]],
    groups: frozenset[str],
    served: frozenset[str],
    sections: tuple[Section, ...],
) -> compiled.Query | None:
    """Every page and poll counts items, and building this query takes longer than running it."""
    actor = Actor(actor_id, dict(grants), groups)
    counted = [
        source.rows.filter(which)
        .values(section=_text(section), item_kind=_text(source.kind))
        .annotate(n=Count("*"))
        for source in sources(actor, served, compiled.NOW)
        for section, which in source.sections(actor)
        if section in sections
    ]
    return compiled.prepare(_union(counted)) if counted else None


def _text(word: str) -> Value:
    return Value(word, TextField())


def _union(parts: Sequence[QuerySet[Any, Any]]) -> Any:
    return parts[0].union(*parts[1:], all=True) if parts else []


def _key(source: ItemSource, subject: str) -> UUID | str | None:
    if source.rows.model is Agent:
        return subject if subject.isprintable() else None
    try:
        return UUID(subject)
    except ValueError:
        return None


def _place(cursor: str) -> Place:
    try:
        since, kind, subject = cursor.split("~")
        return datetime.strptime(since, "%Y%m%dT%H%M%S.%f%z"), kind, subject
    except ValueError:
        message = "That is no place in this list. Start from its first page."
        raise Invalid("invalid_cursor", message) from None


def _following(rows: QuerySet[Any], source: ItemSource, start: Place | None) -> QuerySet[Any]:
    if start is None:
        return rows
    since, kind, subject = start
    later, level = Q((f"{source.since}__gt", since)), Q((f"{source.since}__gte", since))
    if source.kind == kind and (key := _key(source, subject)):
        return rows.filter(level & (later | Q(pk__gt=key)))
    return rows.filter(level if source.kind > kind else later)
