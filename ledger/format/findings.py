"""What the checks of the database and of a bundle share: their findings, and absent parts."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ledger.format import facts as f
from ledger.format.events import SYSTEM, Damaged, Event

MOST_KEPT = 1000

Progress = Callable[[float], None]
"""Called from time to time with the fraction of the work that is done."""


def no_progress(done: float) -> None:
    pass


@dataclass
class Findings:
    """The result of a verification. It keeps only the first findings, to bound its memory."""

    tasks: int = 0
    events: int = 0
    count: int = 0
    damage: list[Damaged] = field(default_factory=list)

    def add(self, damage: Damaged) -> None:
        self.count += 1
        if len(self.damage) < MOST_KEPT:
            self.damage.append(Damaged(damage.chain, damage.seq, damage.kind, damage.detail))

    def include(self, other: "Findings") -> None:
        self.tasks += other.tasks
        self.events += other.events
        self.count += other.count
        self.damage += other.damage[: MOST_KEPT - len(self.damage)]


class Absences:
    """Tracks one chain's absent parts. Each is damage unless a later erasure covers it."""

    def __init__(self) -> None:
        self._absent: dict[str, tuple[Event, str]] = {}

    def note(self, event: Event, name: str) -> None:
        self._absent.setdefault(event.facts.parts[name], (event, name))

    def excuse(self, erasure: f.PartsErased) -> None:
        """Accept the absences that a sealed erasure covers. Call before noting its own parts."""
        for commitment in list(self._absent) if erasure.only is None else erasure.only:
            self._absent.pop(commitment, None)

    def require_none(self) -> None:
        for event, name in self._absent.values():
            detail = f"its {name} part is absent, and no sealed erasure covers it"
            raise Damaged(event.header.task or SYSTEM, event.header.seq, "unerased", detail)
