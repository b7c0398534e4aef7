"""Commands on schedules. Remarks go to standard error."""

import os
import sys

from counterfoil import UnreadableValue, codec
from ledger.access.actors import COMMAND_LINE
from ledger.errors import Invalid
from workers.models import Schedule
from workers.schedules import cron, managing


def add(agent: str, name: str, input: str | None, **chosen: str | None) -> None:
    choices = managing.ScheduleChoices(**chosen, input=_read(input))
    schedule = managing.add(COMMAND_LINE, agent, name, choices)
    print(schedule.id)
    _remark(schedule)


def change(agent: str, name: str, input: str | None, **chosen: str | None) -> None:
    choices = managing.ScheduleChoices(**chosen, input=_read(input))
    if choices == managing.ScheduleChoices():
        flags = "--cron, --zone, --input, --missed or --overlap"
        raise Invalid("nothing_to_change", f"Say what to change, with {flags}.")
    id = managing.named(COMMAND_LINE, agent, name).id
    _remark(managing.change(COMMAND_LINE, id, choices))


def list_all() -> None:
    found = list(managing.visible(COMMAND_LINE))
    for row in found:
        settings = (row.cron, row.zone, f"missed={row.missed}", f"overlap={row.overlap}")
        print(row.agent, row.name, *settings, _next(row), sep="  ")
    if not found:
        print("There are no schedules.", file=sys.stderr)


def pause(agent: str, name: str) -> None:
    _remark(managing.pause(COMMAND_LINE, managing.named(COMMAND_LINE, agent, name).id))


def resume(agent: str, name: str) -> None:
    _remark(managing.resume(COMMAND_LINE, managing.named(COMMAND_LINE, agent, name).id))


def remove(agent: str, name: str) -> None:
    managing.remove(COMMAND_LINE, managing.named(COMMAND_LINE, agent, name).id)
    print("Removed. Tasks that it started go on.", file=sys.stderr)


def _read(input: str | None) -> object:
    if input is None:
        return None
    try:
        given = codec.parse_json(sys.stdin.buffer.read() if input == "-" else os.fsencode(input))
    except UnreadableValue as error:
        raise Invalid("invalid_input", f"--input cannot be read. {error}") from None
    if not isinstance(given, dict):
        raise Invalid("invalid_input", "--input takes a JSON object of the agent's arguments.")
    return given


def _next(schedule: Schedule) -> str:
    at = schedule.next_at
    return f"next: {cron.on_the_clock(at, schedule.zone)}" if at else "paused"


def _remark(schedule: Schedule) -> None:
    print(
        f"{cron.in_words(schedule.cron)}, in {schedule.zone}; {_next(schedule)}.", file=sys.stderr
    )
