"""The watchdog's audit duties: sealing, checkpoint copies, exports, checks and retention."""

import functools
import logging
import time
from collections.abc import Callable
from datetime import timedelta
from uuid import uuid4

from django.conf import settings

from approvals.stops import integrity
from console.audit import copies, runner
from ledger import jobs
from ledger.erasure import purging, retention
from ledger.errors import Conflict
from ledger.format.events import Damaged
from ledger.models import Purge, Unsealed
from ledger.sealing import sealer
from ledger.viewing import openings
from workers.watchdog.runner import DutyFunction

log = logging.getLogger(__name__)


def for_watchdog() -> dict[str, DutyFunction]:
    actor = f"sealer:{uuid4().hex[:12]}"

    def upkeep() -> None:
        sealer.heartbeat(actor)
        if settings.VERIFY_HOURS:
            jobs.schedule_check(actor, timedelta(hours=settings.VERIFY_HOURS))
        jobs.prune()
        openings.prune()

    duties: dict[str, DutyFunction] = {
        "sealing": _sealing(actor),
        "audit upkeep": _every(60, upkeep),
        "retention": _every(60, retention.Sweep(actor)),
        "purging": lambda: Purge.objects.exists() and purging.purge(),
    }
    duties |= {f"{kind}s": functools.partial(runner.run_next, kind) for kind in jobs.KINDS}
    if settings.CHECKPOINT_FOLDER:
        send = functools.partial(copies.to_folder, settings.CHECKPOINT_FOLDER)
        duties["checkpoint folder"] = copies.duty(actor, "folder", send)
    if settings.CHECKPOINT_URL:
        post = functools.partial(
            copies.to_webhook, settings.CHECKPOINT_URL, settings.CHECKPOINT_SECRET
        )
        duties["checkpoint webhook"] = copies.duty(actor, "webhook", post)
    return duties


def _sealing(actor: str) -> Callable[[], None]:
    last_warning = None

    def work() -> None:
        nonlocal last_warning
        integrity.check(actor)
        try:
            if Unsealed.objects.exists():
                sealer.seal(actor)
            last_warning = None
        except Damaged as damage:
            integrity.halt(actor, damage)
        except Conflict as refusal:
            if refusal.code != last_warning:
                log.warning("%s", refusal)
            last_warning = refusal.code

    return work


def _every(seconds: float, work: DutyFunction) -> DutyFunction:
    """Run `work` at this interval, or again at once if it returns True because more is left."""
    due = 0.0

    def when_due() -> bool:
        nonlocal due
        if time.monotonic() < due:
            return False
        if not (more := bool(work())):
            due = time.monotonic() + seconds
        return more

    return when_due
