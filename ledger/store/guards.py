"""Optimistic locks on state that many tasks share, such as the policy.

A guard has a version, which changes whenever its state does. A decision notes the version before it
reads the state. The writer commits only if the version is unchanged, and otherwise runs the
decision again. So a process can cache the state, and needs no query to learn that it is current.
"""

from django.db.models import F

from ledger.format.events import SYSTEM
from ledger.format.facts import NameAssigned
from ledger.models import Guard
from ledger.store.database import query
from ledger.store.draft import Draft

CONTROLS = "controls"
"""Counts changes to the policy and the emergency stops."""
OWNERS = "owners"
"""The number of the latest event that gave a name to an owner."""

VERSION = {
    CONTROLS: f"(SELECT version FROM ledger_guard WHERE name = '{CONTROLS}')",
    OWNERS: f"""coalesce((SELECT seq FROM ledger_compactevent WHERE chain = '{SYSTEM}'
                             AND type = '{NameAssigned.TYPE}' ORDER BY seq DESC LIMIT 1), 0)""",
}
"""The SQL for each guard's version."""

_last_seen: dict[str, int] = {}


def read(name: str) -> int:
    [(version,)] = query(f"SELECT {VERSION[name]}")
    return int(version)


def rely_on(draft: Draft, name: str) -> int:
    """Make the draft depend on the cached version. A stale one costs only one failed commit."""
    version = _last_seen.get(name)
    if version is None:
        version = _last_seen[name] = read(name)
    return draft.guards.setdefault(name, version)


def were_outdated(draft: Draft) -> bool:
    """Check the guards of a draft with no events, which has no commit to check them."""
    outdated = any(version != read(name) for name, version in draft.guards.items())
    if outdated:
        forget()
    return outdated


def change_controls() -> None:
    """Call in the transaction that records the change."""
    Guard.objects.filter(name=CONTROLS).update(version=F("version") + 1)
    forget()


def forget() -> None:
    _last_seen.clear()
