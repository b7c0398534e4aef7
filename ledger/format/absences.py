"""Checks that each absent part was erased. Both database and bundle verification use it."""

from ledger.format import facts as f
from ledger.format.events import SYSTEM, Damaged, Event


class Absences:
    """Give it one chain in order. An absent part is damage unless a later erasure covers it."""

    def __init__(self) -> None:
        self._unexcused: dict[str, tuple[Event, str]] = {}

    def note(self, event: Event, name: str) -> None:
        self._unexcused.setdefault(event.facts.parts[name], (event, name))

    def excuse(self, erasure: f.PartsErased) -> None:
        """Call this only for a sealed erasure, and before noting the erasure's own parts."""
        for commitment in list(self._unexcused) if erasure.only is None else erasure.only:
            self._unexcused.pop(commitment, None)

    def require_none(self) -> None:
        for event, name in self._unexcused.values():
            detail = f"its {name} part is absent, and no sealed erasure covers it"
            raise Damaged(event.header.task or SYSTEM, event.header.seq, "unerased", detail)
