"""Stops a task that has used up its budget or an ancestor's, or that is stuck in a loop."""

import time
from collections import deque
from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from typing import Literal

from counterfoil import Budget
from counterfoil.hosting import budget_limits
from ledger.format import facts as f
from ledger.format.events import Event
from ledger.format.plurals import counted
from ledger.format.state import TaskState
from ledger.store.queries.limits import MEASURES, BudgetUse, used_by_others

LONGEST_LOOP = 32
"""A loop of up to this many different calls is noticed."""
_PAUSE = timedelta(seconds=1)
_WAITS = f.TimerStarted | f.SignalAwaited
_CALLS = f.CallFacts | f.IntentCreated
_PROGRESS = f.QuestionAnswered | f.TaskResumed | f.TaskRetried | f.ChildrenJoined
_IGNORED = f.ValueRecorded | f.CallInherited | f.QuestionAsked | f.ChildrenAwaited

_DEFAULT = budget_limits(Budget())
_ADVICE = {
    "usage": (
        "The reply of model {name} has no token counts that can be read, so the budget cannot be "
        "kept. Return the provider's whole reply from it, or give it usage=."
    ),
    "price": (
        "Model {name} has no price, so the cost budget cannot be kept. Give it, or its guard, "
        "price=cf.Price(input=, output=)."
    ),
}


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


def _others(task: TaskState) -> list[BudgetUse]:
    if task.root is None:
        return [(task.id, task.budget, dict.fromkeys(MEASURES, 0))] if task.budget else []
    return used_by_others(task.id, [*task.lineage, task.id])


class LoopDetector:
    """Counts the calls in a row that repeat a recent call's name, arguments and result."""

    def __init__(self) -> None:
        self.count, self.last_name = 0, ""
        self._recent: deque[int] = deque(maxlen=LONGEST_LOOP)

    def note(self, event: Event, stored: Mapping[str, bytes]) -> None:
        facts = event.facts
        if isinstance(facts, _WAITS):
            if facts.until is None or facts.until - event.header.at >= _PAUSE:
                self.count = 0  # Polling with a pause between is waiting, not looping.
        elif isinstance(facts, f.SignalsTaken):
            self.count = 0 if facts.ids else self.count
        elif isinstance(facts, _PROGRESS):
            self.count = 0
        elif isinstance(facts, _CALLS) and not isinstance(facts, _IGNORED):
            self._note_call(facts, stored)

    def _note_call(self, facts: f.CallFacts | f.IntentCreated, stored: Mapping[str, bytes]) -> None:
        is_timer = "+" in facts.address  # One of asyncio's, which may tick beside a long call.
        if is_timer or "arguments" not in facts.parts or getattr(facts, "retry_at", None):
            return
        name = facts.tool if isinstance(facts, f.IntentCreated) else facts.name
        parts = facts.parts
        mark = hash((name, stored.get(parts["arguments"]), stored.get(parts.get("result", ""))))
        if mark in self._recent:
            self.count, self.last_name = self.count + 1, name
            return
        self._recent.append(mark)
        if not isinstance(facts, f.ModelReplied):  # A looping model still varies its wording.
            self.count = 0


class UncountedUsage:
    """Remembers the models whose tokens or cost were unknown, so that no budget ignores them."""

    def __init__(self) -> None:
        self._reported: dict[tuple[str, str], bool] = {}
        """By model and what was missing, whether the task has been blocked for it already."""

    def note(self, facts: f.Facts) -> None:
        if isinstance(facts, f.ModelReplied) and facts.uncounted:
            self._reported.setdefault((facts.name, facts.uncounted), False)
        elif isinstance(facts, f.TaskBlocked) and facts.why == "budget":
            self._reported = dict.fromkeys(self._reported, True)

    def check(self, budget: f.Budget) -> None:
        # The default limits do not count here, or no scripted model and no free one could run.
        limits_cost = budget.cost_nanos != _DEFAULT["cost_nanos"]
        limits_tokens = budget.tokens != _DEFAULT["tokens"]
        problems = [
            _ADVICE[missing].format(name=name)
            for (name, missing), is_reported in self._reported.items()
            if not is_reported and (limits_cost or (limits_tokens and missing == "usage"))
        ]
        then = "Deploy that and resume the task, or resume it now to let such calls go uncounted."
        if problems:
            raise BudgetExceeded("budget", " ".join([*problems, then]))


class BudgetMeter:
    """Checks one task's budgets. It spends about 5% of the time at most on relatives' usage."""

    def __init__(self) -> None:
        self._others: list[BudgetUse] = []
        self._good_until = 0.0

    def check(self, task: TaskState, loop: LoopDetector, uncounted: UncountedUsage) -> None:
        if task.budget and loop.count >= task.budget.repeats:
            raise BudgetExceeded(
                "repeating",
                f"Its last {counted(loop.count, 'call')} brought nothing new, the latest being "
                f"{loop.last_name}. Resume it if that is expected, or kill it.",
            )
        if (began := time.monotonic()) > self._good_until or self._overrun(task):
            self._others = _others(task)
            self._good_until = began + 20 * (time.monotonic() - began)
        for _, budget, _ in self._others:
            uncounted.check(budget)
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
