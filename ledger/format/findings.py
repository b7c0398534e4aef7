"""The result of a verification. It keeps only the first findings, to bound its memory."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ledger.format.events import Damaged

MOST_KEPT = 1000

Progress = Callable[[float], None]
"""Called from time to time with the fraction of the work that is done."""


def no_progress(done: float) -> None:
    pass


@dataclass
class Findings:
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
