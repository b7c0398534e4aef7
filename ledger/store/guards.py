"""Lets a commit on one task depend on something that many tasks share, with no lock held.

A decision notes the version of a guard before it reads what the guard stands for. The writer
commits only if the version is still that, and otherwise has the decision made again.
"""

from django.db.models import F

from ledger.models import Guard
from ledger.store.database import query
from ledger.store.draft import Draft

CONTROLS = "controls"
"""Counts changes to the policy and the emergency stops."""
TALLY = "tally"
"""Moves with every commit that counted other tasks' calls, so that those go one at a time."""

_last_seen: dict[str, int] = {}


def read(name: str) -> int:
    return int(
        query("SELECT version FROM ledger_guard WHERE name = %(name)s", {"name": name})[0][0]
    )


def rely_on_controls(draft: Draft) -> int:
    """Costs no query: a version that is out of date only makes the commit miss once."""
    if (version := _last_seen.get(CONTROLS)) is None:
        version = _last_seen[CONTROLS] = read(CONTROLS)
    return draft.guards.setdefault(CONTROLS, version)


def were_outdated(draft: Draft) -> bool:
    """For a decision that writes nothing, and so has no commit that could miss."""
    outdated = CONTROLS in draft.guards and draft.guards[CONTROLS] != read(CONTROLS)
    if outdated:
        forget()
    return outdated


def rely_on_tally(draft: Draft) -> None:
    if TALLY not in draft.guards:
        draft.guards[TALLY] = read(TALLY)


def change_controls() -> None:
    """Call in the transaction that records the change."""
    Guard.objects.filter(name=CONTROLS).update(version=F("version") + 1)
    forget()


def forget() -> None:
    _last_seen.clear()
