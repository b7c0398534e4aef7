"""A schedule's input: encrypted, and tied to its settings so that SQL alone cannot alter it."""

import contextlib
import hmac
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import connection

from counterfoil import codec
from ledger import schemas
from ledger.access import encryption
from ledger.erasure.hooks import ScheduleInput
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.models import Definition
from ledger.store import keyfile, writer
from workers.engine.tasks import creation
from workers.models import Schedule

TICK = "scheduled_at"
"""An agent that has an argument of this name is given the time of the tick."""
LARGEST = 1024 * 1024


def for_tick(agent: Definition, input: dict[str, Any], tick: datetime) -> dict[str, Any]:
    takes_it = TICK in agent.document["arguments"].get("properties", ())
    return input | {TICK: tick.isoformat()} if takes_it else input


def schema(agent: Definition) -> dict[str, Any]:
    """The agent's input schema, without the argument that the schedule supplies."""
    whole: dict[str, Any] = agent.document["arguments"]
    if TICK in whole.get("properties", ()):
        del whole["properties"][TICK]
        whole["required"] = [name for name in whole.get("required", ()) if name != TICK]
    return whole


def check(agent: Definition, input: object, tick: datetime) -> dict[str, Any]:
    if not isinstance(input, dict):
        raise Invalid("invalid_input", "The input must be an object of the agent's arguments.")
    if TICK in input:
        raise Invalid("invalid_input", f"Leave out {TICK}. Each tick gives its own time.")
    if len(schemas.encode(input, "invalid_input")) > LARGEST:
        raise Invalid("invalid_input", "A schedule's input may be 1 MiB. Pass a reference instead.")
    creation.check_input(agent, for_tick(agent, input, tick))
    return input


def fingerprint(schedule: Schedule, input: dict[str, Any]) -> str:
    stored = codec.canonical(codec.encode(input))
    return keyfile.keys().mac("schedule input", schedule.id.bytes + stored).hex()


def store(schedule: Schedule, input: dict[str, Any] | None) -> None:
    """Encrypt the input and tag the settings. Call after any change. None is an erased input."""
    schedule.sealed_input = encryption.encrypt(codec.encode(input).decode())
    schedule.tag = _tag(schedule)


def load(schedule: Schedule) -> dict[str, Any]:
    """The input, which is empty if it was erased."""
    return _open(schedule) or {}


def was_erased(schedule: Schedule) -> bool:
    return _open(schedule) is None


def require_input(schedule: Schedule) -> dict[str, Any]:
    """Refuse an erased input. The agent would run on its defaults, which may mean everybody."""
    if (input := _open(schedule)) is None:
        message = f"The input of schedule {schedule.name} was erased. Give it a new one first."
        raise Conflict("erased", message)
    return input


def _open(schedule: Schedule) -> dict[str, Any] | None:
    if not hmac.compare_digest(schedule.tag.encode(), _tag(schedule).encode()):
        raise Conflict(
            "schedule_damaged",
            f"Schedule {schedule.name} was altered in the database. Remove it, and add it again.",
        )
    input: dict[str, Any] | None = codec.decode(encryption.decrypt(schedule.sealed_input).encode())
    return input


def _tag(schedule: Schedule) -> str:
    names = ("id", "name", "agent", "cron", "zone", "missed", "overlap", "authors", "sealed_input")
    settings = codec.encode([getattr(schedule, name) for name in names])
    return keyfile.keys().mac("schedule", settings).hex()


def all_inputs() -> list[tuple[ScheduleInput, bytes]]:
    """For an erasure to search: every readable input, even of a schedule that was altered."""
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
        load(schedule)
    except Conflict:
        schedule.sealed_input = ""  # A new tag would vouch for the altered settings.
    else:
        store(schedule, None)
    schedule.next_at, schedule.skipping, schedule.secret = None, 0, []
    schedule.save()
    writer.record(actor, f.SchedulePaused(**schedule.about, erased=True))
