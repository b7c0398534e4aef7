"""Commands on the policy and the emergency stop. Warnings and remarks go to standard error."""

import sys
from pathlib import Path
from uuid import UUID

from approvals.policy import controls, managing, parsing, trials, wording
from approvals.stops import emergency
from counterfoil import codec
from counterfoil.codec import reveal
from ledger.access import accounts
from ledger.access.actors import COMMAND_LINE
from ledger.errors import StartupError


def apply(file: str, based_on: int | None) -> None:
    source = _read(file)
    applied = managing.apply(COMMAND_LINE, source, based_on)
    _warn(applied.warnings)
    news = "is now in force" if applied.changed else "has this text already, and stays in force"
    print(f"Policy version {applied.version} {news}.")


def dump(version: int | None) -> None:
    source = managing.dump(COMMAND_LINE, version)
    sys.stdout.buffer.write(source.encode())  # TOML is UTF-8, whatever the locale.


def trial(file: str, limit: int) -> None:
    source = _read(file)
    tried = trials.run(COMMAND_LINE, source, limit)
    _warn(tried.warnings)
    for change in tried.changes:
        intent = change.intent
        print(f"{intent.id}  {intent.created_at:%Y-%m-%d %H:%M} UTC  {intent.agent}  {intent.tool}")
        print(f"  was:   {change.was_in_words}")
        print(f"  would: {change.would_in_words}. {wording.ruling(change.would.ruling)}")
    if tried.unreadable:
        _warn([f"The arguments of {_calls(tried.unreadable)} are missing or altered."])
    if tried.observed:
        observed = f"Observing rules would have changed {_calls(tried.observed)}, if enforced."
        print(observed, file=sys.stderr)
    print(f"{len(tried.changes)} of {_calls(tried.tried)} would have been decided otherwise.")


def engage(agent: str | None, tool: str | None, reason: str) -> None:
    print(id := emergency.engage(COMMAND_LINE, reason, agent, tool))
    print(f"Stopped {wording.scope(agent, tool)}. Calls in flight go on.", file=sys.stderr)
    if stop := controls.current().stops.get(id):
        _note_other_stops(stop)


def list_stops() -> None:
    found = emergency.visible(COMMAND_LINE)
    names = accounts.names(stop.by for stop in found)
    for stop in found:
        stored = managing.stop_reason(COMMAND_LINE, stop).content
        reason = codec.render(stored) if stored else "(its reason is missing or altered)"
        by = f"rule {wording.name(stop.rule)}" if stop.rule else reveal(names[stop.by])
        scope = wording.scope(stop.agent, stop.tool)
        print(stop.id, f"{stop.at:%Y-%m-%d %H:%M} UTC", scope, by, reason, sep="  ")
    if not found:
        print("No stop is in force.", file=sys.stderr)


def lift(id: UUID, reason: str) -> None:
    stop = emergency.lift(COMMAND_LINE, id, reason)
    print(f"Lifted. Stops still in force: {len(emergency.visible(COMMAND_LINE))}.")
    _note_other_stops(stop)


def _note_other_stops(stop: controls.Stop) -> None:
    if others := [str(other.id) for other in emergency.overlapping(COMMAND_LINE, stop)]:
        print(wording.other_stops(len(others)), *others, sep="\n  ", file=sys.stderr)


def _calls(count: int) -> str:
    return "1 call" if count == 1 else f"{count} calls"


def _read(file: str) -> str:
    try:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as stream:
            source = stream.read(parsing.MAX_BYTES + 1)
    except OSError as error:
        raise StartupError(f"{reveal(file)} cannot be read: {error.strerror}.") from None
    return parsing.not_empty(source)


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        print(f"Warning: {reveal(warning)}", file=sys.stderr)
