"""Lets an erasure find a person in schedules' inputs, and remove those inputs."""

import contextlib
from uuid import UUID

from django.db import connection

from ledger.access import encryption
from ledger.erasure.hooks import ScheduleInput
from ledger.errors import Conflict
from ledger.format import facts as f
from ledger.store import writer
from workers.models import Schedule
from workers.schedules import inputs


def all_inputs() -> list[tuple[ScheduleInput, bytes]]:
    """Every input that can still be read, even of a schedule that was altered in the database."""
    rows, found = Schedule.objects.order_by("id"), []
    for row in rows.select_for_update() if connection.in_atomic_block else rows:
        with contextlib.suppress(ValueError):
            stored = encryption.decrypt(row.sealed_input).encode()
            found.append((ScheduleInput(row.id, row.agent, row.name, row.tag), stored))
    return found


def erase_input(actor: str, id: UUID) -> None:
    """Remove the input and pause the schedule, which needs a new input before it can resume."""
    schedule = Schedule.objects.select_for_update().get(id=id)
    try:
        inputs.load(schedule)
    except Conflict:
        schedule.sealed_input = ""  # A new tag would vouch for the altered settings.
    else:
        inputs.store(schedule, None)
    schedule.next_at, schedule.skipping, schedule.secret = None, 0, []
    schedule.save()
    writer.record(actor, f.SchedulePaused(**schedule.about, erased=True))
