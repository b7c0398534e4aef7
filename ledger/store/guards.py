"""Optimistic locks on state that many tasks share, such as the policy.

A guard is a version number. A decision notes the version before it reads the shared state. The
writer commits only if the version is unchanged, and otherwise runs the decision again.
"""

from django.db.models import F

from ledger.models import Guard
from ledger.store.database import query
from ledger.store.draft import Draft

CONTROLS = "controls"
"""Counts changes to the policy and the emergency stops."""

_last_seen: dict[str, int] = {}


def read(name: str) -> int:
    [(version,)] = query("SELECT version FROM ledger_guard WHERE name = %(name)s", {"name": name})
    return int(version)


def rely_on_controls(draft: Draft) -> int:
    """Make the draft depend on the cached version. A stale one costs only one failed commit."""
    version = _last_seen.get(CONTROLS)
    if version is None:
        version = _last_seen[CONTROLS] = read(CONTROLS)
    return draft.guards.setdefault(CONTROLS, version)


def were_outdated(draft: Draft) -> bool:
    """Check the guards of a draft with no events, which has no commit to check them."""
    outdated = CONTROLS in draft.guards and draft.guards[CONTROLS] != read(CONTROLS)
    if outdated:
        forget()
    return outdated


def change_controls() -> None:
    """Call in the transaction that records the change."""
    Guard.objects.filter(name=CONTROLS).update(version=F("version") + 1)
    forget()


def forget() -> None:
    _last_seen.clear()
