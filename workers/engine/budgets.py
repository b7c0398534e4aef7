"""Stops a task that has used up its budget or an ancestor's, or that goes round in circles."""

import time
from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from typing import Literal
from uuid import UUID

from ledger.format import facts as f
from ledger.format.records import reader
from ledger.format.state import TaskState
from ledger.store.database import query
from workers.engine.repeats import LoopDetector
from workers.engine.unknown_usage import UncountedUsage

MEASURES = ("calls", "tokens", "cost_nanos", "running_ms")

# For each owner of a budget, what it and its descendants have used, apart from this task.
_OTHERS = f"""
SELECT owner.id, owner.budget::text, {", ".join(f"coalesce(sum(kin.{m}), 0)" for m in MEASURES)}
  FROM ledger_task owner
  LEFT JOIN ledger_task kin ON kin.root = owner.root AND kin.id <> %(task)s
        AND (kin.id = owner.id OR kin.lineage ? owner.id::text)
 WHERE owner.id = ANY(%(owners)s) AND owner.budget IS NOT NULL
 GROUP BY owner.id
"""


class BudgetExceeded(Exception):
    def __init__(self, why: Literal["budget", "repeating"], message: str) -> None:
        super().__init__(message)
        self.why = why


def money(nanos: int) -> Decimal:
    return (Decimal(nanos) / 10**9).normalize()


def worded(measure: str, amount: int) -> str:
    if measure == "cost_nanos":
        return f"{money(amount):,f} in cost"
    if measure == "running_ms":
        return f"{timedelta(seconds=round(amount / 1000))} of running time"
    return f"{amount:,} {measure}"


def uses(task: TaskState) -> Iterator[tuple[UUID, f.Budget, dict[str, int]]]:
    """Each budget that binds the task, by its owner, with how much of it is used."""
    for owner, budget, others in _others(task):
        yield owner, budget, {m: others[m] + getattr(task, m) for m in MEASURES}


def _others(task: TaskState) -> list[tuple[UUID, f.Budget, dict[str, int]]]:
    if task.root is None:
        return [(task.id, task.budget, dict.fromkeys(MEASURES, 0))] if task.budget else []
    rows = query(_OTHERS, {"task": task.id, "owners": [*task.lineage, task.id]})
    return [
        (id, reader(f.Budget)(budget), dict(zip(MEASURES, map(int, used), strict=True)))
        for id, budget, *used in rows
    ]


class BudgetMeter:
    """One task's. In a large family, the others' use is read only as often as it can afford."""

    def __init__(self) -> None:
        self._others: list[tuple[UUID, f.Budget, dict[str, int]]] = []
        self._good_until = 0.0

    def check(self, task: TaskState, repeats: LoopDetector, uncounted: UncountedUsage) -> None:
        if task.budget and repeats.count >= task.budget.repeats:
            raise BudgetExceeded(
                "repeating",
                f"Its last {repeats.count:,} calls brought nothing new, the latest being "
                f"{repeats.name}. Resume it if that is expected, or kill it.",
            )
        if (began := time.monotonic()) > self._good_until or self._overrun(task):
            self._others = _others(task)
            self._good_until = began + 20 * (time.monotonic() - began)
        for _, budget, _ in self._others:
            if problem := uncounted.problem(budget):
                raise BudgetExceeded("budget", problem)
        if overrun := self._overrun(task):
            raise BudgetExceeded("budget", f"{overrun} Raise the budget, or kill the task.")

    def _overrun(self, task: TaskState) -> str | None:
        for owner, budget, others in self._others:
            for measure in MEASURES:
                used, limit = others[measure] + getattr(task, measure), getattr(budget, measure)
                if used and used >= limit:
                    who = "It has" if task.root is None else f"Task {owner} and its children have"
                    return f"{who} used {worded(measure, used)}, of {worded(measure, limit)}."
        return None
