"""Who held which role at a given time, read from the system chain and not from today's tables."""

from dataclasses import dataclass
from datetime import UTC, datetime

from ledger.access import accounts
from ledger.access.actors import Actor, May
from ledger.format import roles
from ledger.models.catalog import ROLES
from ledger.store import reading


@dataclass(frozen=True)
class NamedHolding(roles.Holding):
    name: str


def at(actor: Actor, moment: datetime | None) -> list[NamedHolding]:
    """List the roles held, by account name. None means now, and a time with no zone is UTC."""
    actor.require(May.SEE_ROLES)
    if moment and moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    held = roles.as_of(reading.system_events(roles.TYPES), moment).holdings()
    names = accounts.names(f"user:{holding.account}" for holding in held)
    return sorted(
        (NamedHolding(**vars(holding), name=names[f"user:{holding.account}"]) for holding in held),
        key=lambda h: (h.name.casefold(), ROLES.index(h.role), h.agent or "", h.group or ""),
    )
