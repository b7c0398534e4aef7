"""Writes a bundle from the command line, in this process, so that no watchdog is needed."""

import dataclasses
import os
import tempfile
from pathlib import Path

from approvals.stops import integrity
from console.cli.commands import progress
from counterfoil.codec import reveal
from ledger.access.actors import COMMAND_LINE, EVERY_AGENT
from ledger.errors import Invalid, StartupError
from ledger.exports import requests, writing
from ledger.format.bundle.archive import UnreadableBundle
from workers.search import task_search

_AUDITOR = dataclasses.replace(COMMAND_LINE, grants={"auditor": frozenset([EVERY_AGENT])})


def export(
    out: str, start: str | None, end: str | None, agents: list[str], task: str | None, force: bool
) -> int:
    path = Path(out)
    if path.exists() and not (force and path.is_file()):
        raise Invalid(
            "file_exists", f"{reveal(out)} exists. Name another file, or replace one with --force."
        )
    with progress.shown("Exporting") as show:
        integrity.check(_AUDITOR.id)
        id = task_search.task_id(_AUDITOR, task) if task else None
        try:
            with tempfile.NamedTemporaryFile(
                dir=path.parent, prefix=".", suffix=".partial"
            ) as draft:
                request = requests.record(
                    _AUDITOR, requests.prepare(_AUDITOR, start, end, agents, id)
                )
                conclusion = writing.write(request, draft, show)
                draft.flush()
                os.fsync(draft.fileno())
                Path(draft.name).replace(path)
                Path(draft.name).touch()  # Leaving the block deletes this name.
        except (OSError, UnreadableBundle) as error:
            cause = getattr(error, "strerror", None) or str(error).rstrip(".")
            raise StartupError(f"{reveal(out)} cannot be written: {cause}.") from None
    found = conclusion.found
    progress.print_findings(found)
    print(f"Wrote {reveal(out)}. {conclusion.totals}")
    print(
        "The ledger is damaged, so this bundle will not verify."
        if found.count
        else conclusion.completeness
    )
    return int(found.count > 0)
