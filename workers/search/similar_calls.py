"""Other calls of the same tool from about the same time, which show how the target was behaving."""

from dataclasses import dataclass
from datetime import timedelta

from counterfoil import codec
from ledger.access.actors import Actor
from ledger.models import Intent
from ledger.store import tables
from ledger.viewing.timeline import Payloads

EACH_SIDE = 4
WITHIN = timedelta(days=1)
_LARGEST = 16 * 1024


@dataclass(frozen=True)
class Similar:
    row: Intent
    same_arguments: bool | None
    """None if this reader may not compare the arguments."""


def calls(actor: Actor, intent: Intent) -> list[Similar]:
    """The calls whose status last changed just before and just after the latest attempt."""
    attempts = tables.INTENTS.of(intent).attempts
    at = attempts[-1].started_at if attempts else intent.created_at
    others = actor.visible(Intent).filter(tool=intent.tool).exclude(id=intent.id)
    before = others.filter(status_at__lt=at, status_at__gte=at - WITHIN).order_by("-status_at")
    after = others.filter(status_at__gte=at, status_at__lte=at + WITHIN).order_by("status_at")
    rows = [*reversed(list(before[:EACH_SIDE])), *after[:EACH_SIDE]]
    payloads = Payloads(actor, [(row.task, row.arguments) for row in (intent, *rows)], _LARGEST)

    def compared(row: Intent) -> bytes | None:
        content = payloads.get(row.task, row.arguments).content
        return content and codec.canonical(content)

    own = compared(intent)
    return [Similar(row, own == its if own and (its := compared(row)) else None) for row in rows]
