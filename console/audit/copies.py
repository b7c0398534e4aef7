"""Sends the checkpoint off the machine, where whoever holds the signing key cannot change it."""

import contextlib
import hashlib
import json
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from django.conf import settings
from django.core.cache import cache
from django.urls import reverse

from approvals.stops import integrity
from console.notifications import sender
from console.notifications.errors import Undelivered
from ledger.format.events import Damaged
from ledger.format.tlog.checkpoints import Checkpoint
from ledger.sealing import witness
from ledger.store import clock, durability, files
from workers.attention.faults import FailingReceiver

log = logging.getLogger(__name__)

EVERY_SECONDS = 10
PLACES = ("folder", "webhook")


@dataclass(frozen=True)
class CopyStatus:
    """The last checkpoint that reached a place, and the error if the latest try failed."""

    place: str
    size: int | None = None
    at: datetime | None = None
    error: str | None = None
    failing_since: datetime | None = None


def statuses() -> list[CopyStatus]:
    return list(cache.get_many([f"checkpoint-{place}" for place in PLACES]).values())


def failing_receivers() -> Iterator[FailingReceiver]:
    for status in statuses():
        if status.error and status.failing_since:
            subject, name = f"checkpoint-{status.place}", f"The {status.place} for checkpoints"
            yield FailingReceiver(
                subject, status.failing_since, name, status.error, reverse("integrity")
            )


def duty(actor: str, place: str, send: Callable[[Checkpoint], None]) -> Callable[[], None]:
    """Make a duty that sends the latest checkpoint. It covers earlier ones, so none is retried."""
    due, sent, status = 0.0, None, CopyStatus(place)

    def work() -> None:
        nonlocal due, sent, status
        if time.monotonic() < due:
            return
        try:
            if (head := witness.check([settings.HOME])) == sent:
                return
            durability.confirm()
            send(head)
            sent, status = head, CopyStatus(place, head.size, clock.now())
        except Damaged as damage:
            integrity.halt(actor, damage)
        except (OSError, Undelivered) as fault:
            error = f"{fault.strerror}." if isinstance(fault, OSError) else str(fault)
            if error != status.error:
                log.warning("The checkpoint cannot be sent to its %s. %s", place, error)
            since = status.failing_since or clock.now()
            status = CopyStatus(place, status.size, status.at, error, since)
        due = time.monotonic() + EVERY_SECONDS
        cache.set(f"checkpoint-{place}", status, 86_400)

    return work


def to_folder(folder: Path, _: Checkpoint) -> None:
    """Save the latest checkpoint, and keep the first of each hour permanently.

    The folder is never created here, since its absence may mean that a network drive is not
    mounted.
    """
    head = witness.advance(folder)
    hourly = witness.path(folder).with_suffix(f".{clock.now():%Y%m%dT%H}.checkpoint")
    with contextlib.suppress(FileExistsError):
        if not hourly.exists():
            files.write(hourly, head.note, replace=False, mode=0o644)


def to_webhook(url: str, secret: str, head: Checkpoint) -> None:
    data = {"origin": head.origin, "size": head.size, "checkpoint": head.note}
    body = {"type": "counterfoil.checkpoint", "timestamp": clock.now().isoformat(), "data": data}
    id = hashlib.sha256(head.note.encode()).hexdigest()[:32]
    sender.post(url, secret, id, json.dumps(body).encode())
