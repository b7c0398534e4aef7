"""Commands that bring the ledger and a provider's books into agreement."""

import sys
from pathlib import Path
from typing import Any
from uuid import UUID

from counterfoil.codec import escape
from ledger.access.actors import COMMAND_LINE
from ledger.errors import Refusal, StartupError
from ledger.format.events import Damaged
from ledger.statements import comparing, matches, presenting, tables
from ledger.statements.choices import Choices
from workers import actions

_MOST_PRINTED = 20


def match(file: str, as_json: bool, wheres: list[str], **given: Any) -> int:
    """Exit code 1 means that the books differ, so whatever prevents a match must give 2."""
    with Path(file).open("rb") as stream:
        content = stream.read(tables.MOST_BYTES + 1)
    choices = Choices(where=tuple(wheres), **given)
    try:
        made, found = matches.match(COMMAND_LINE, Path(file).name, content, choices)
    except (Refusal, Damaged) as error:
        raise StartupError(str(error)) from None
    if as_json:
        sys.stdout.writelines(presenting.as_json(made, found))
    else:
        _print(found)
        print(f"Recorded as match {made.id}. The file's SHA-256 is {made.facts.file}.")
    return int(not made.agrees)


def _print(found: comparing.Comparison) -> None:
    for kind, lines in found.lines.items():
        print(f"{kind.replace('_', ' ').capitalize()}: {len(lines):,}")
        if kind == "matched":
            continue
        for line in map(presenting.line, lines[:_MOST_PRINTED]):
            rows = [f"{row['amount']} in row {row['row']}" for row in line["statement"]]
            calls = [f"{call['amount'] or '?'} in call {call['intent']}" for call in line["ledger"]]
            name = escape(line["reference"]) or "(no reference)"
            print(f"  {name}: {', '.join(rows[:3] + calls[:3])}. {line['detail']}")
        if more := len(lines[_MOST_PRINTED:]):
            print(f"  And {more:,} more, which --json lists.")
    if found.left_out:
        print(f"Rows left out: {found.left_out:,}")


def reverse(call: UUID, reason: str) -> None:
    actions.reverse(COMMAND_LINE, call, reason)
    print(f"Call {call} is marked as reversed. If it had a business key, that is free again.")
