"""Searches the headers of every chain, newest first. It opens no payload."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from uuid import UUID

from ledger.access import accounts
from ledger.access.actors import COMMAND_LINE, Actor, May
from ledger.errors import Invalid
from ledger.exports.requests import period
from ledger.format import events
from ledger.format.events import Damaged, Event, Stored
from ledger.format.facts import TYPES
from ledger.models import Agent
from ledger.store import keyfile
from ledger.store.queries.timeline import search

_EPOCH, _NEVER = datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_CURSOR = re.compile(r"([0-9]{1,17})-([0-9a-f]{32})-([0-9]{1,15})")


@dataclass(frozen=True)
class EventFilters:
    """The filters as a person typed them. `type` may be a family, such as `approval`."""

    actor: str | None = None
    type: str | None = None
    agent: str | None = None
    since: str | None = None
    until: str | None = None
    cursor: str | None = None


@dataclass(frozen=True)
class Hit:
    """`event` is None if it cannot be trusted, and `damage` then says why."""

    chain: UUID
    seq: int
    event: Event | None
    damage: Damaged | None = None


def scope_of(actor: Actor) -> list[str] | None:
    """The agents whose events it may search, or None for the whole ledger."""
    if own := actor.agents(May.AUDIT):
        return None if actor.may(May.INSPECT) else sorted(own)
    actor.require(May.INSPECT)
    return None


def agents(actor: Actor) -> list[str]:
    names = Agent.objects.order_by("name").values_list("name", flat=True)
    return [name for name in names if actor.may(May.INSPECT) or actor.may(May.AUDIT, name)]


def find(actor: Actor, filters: EventFilters, limit: int) -> tuple[list[Hit], str | None]:
    """One page, and the cursor of the next. An auditor of some agents searches only those."""
    scope = scope_of(actor)
    start, end = period(filters.since, filters.until)
    last = (end or _NEVER, UUID(int=0), 0)
    before = min(last, _parse_cursor(filters.cursor)) if filters.cursor is not None else last
    by = None if filters.actor is None else _actor(filters.actor, scope)
    among = scope if filters.agent is None else [_agent(actor, filters.agent)]
    rows = search(_types(filters.type), by, among, start or _EPOCH, before, limit + 1)
    hits = [_hit(chain, stored, scope) for chain, _, stored in rows[:limit]]
    if len(rows) <= limit:
        return hits, None
    chain, at, stored = rows[limit - 1]
    return hits, f"{(at - _EPOCH) // _MICROSECOND}-{chain.hex}-{stored.seq}"


def _hit(chain: UUID, stored: Stored, scope: list[str] | None) -> Hit:
    try:
        event = events.read(keyfile.keys(), chain, stored)
        if scope is not None and event.header.agent not in scope:
            raise Damaged(chain, stored.seq, "table", "its search columns differ from its header")
    except Damaged as damage:
        return Hit(chain, stored.seq, None, damage)
    return Hit(chain, stored.seq, event)


def _types(text: str | None) -> list[str]:
    if text is None:
        return list(TYPES)
    wanted = text.strip().lower().removesuffix(".*")
    if found := [type for type in TYPES if wanted in (type, type.partition(".")[0])]:
        return found
    families = ", ".join(sorted({type.partition(".")[0] for type in TYPES}))
    message = f"There is no type {text[:60]!r}. Give one such as vote.cast, or one of: {families}."
    raise Invalid("invalid_parameter", message)


def _agent(actor: Actor, text: str) -> str:
    if text.strip() not in (known := agents(actor)):
        message = f"There is no agent {text[:100]!r}. Use: {', '.join(known) or '(none yet)'}."
        raise Invalid("invalid_parameter", message)
    return text.strip()


def _actor(text: str, scope: list[str] | None) -> str:
    """Resolve a name. An auditor of some agents cannot find accounts that never acted on them."""
    name = text.strip()
    if (account := accounts.named(name)) and scope is None:
        return account.actor_id
    id = account.actor_id if account else name.lower()
    id = COMMAND_LINE.id if id in ("command line", "the command line") else id
    if id.isprintable() and search(list(TYPES), id, scope, _EPOCH, (_NEVER, UUID(int=0), 0), 1):
        return id
    raise Invalid(
        "invalid_parameter",
        f"No event here has the actor {name[:100]!r}. Give an account's name, or an id as an "
        "event has it, such as command.",
    )


def _parse_cursor(cursor: str) -> tuple[datetime, UUID, int]:
    if not (match := _CURSOR.fullmatch(cursor)):
        raise Invalid("invalid_cursor", "That is no place in this list. Start from its first page.")
    return _EPOCH + int(match[1]) * _MICROSECOND, UUID(match[2]), int(match[3])
