"""Remembers the model calls whose tokens or cost are unknown, so that no budget ignores them."""

from counterfoil import Budget
from counterfoil.hosting import budget_limits
from ledger.format import facts as f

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


class UncountedUsage:
    def __init__(self) -> None:
        self._models: dict[tuple[str, str], None] = {}
        """Each model's name with what was missing, in the order in which they were found."""
        self._reported: set[tuple[str, str]] = set()
        """Those that the task has been blocked for. It runs now only if a person resumed it."""

    def note(self, facts: f.Facts) -> None:
        if isinstance(facts, f.ModelReplied) and facts.uncounted:
            self._models[facts.name, facts.uncounted] = None
        elif isinstance(facts, f.TaskBlocked) and facts.why == "budget":
            self._reported.update(self._models)

    def problem(self, budget: f.Budget) -> str | None:
        """Why this budget cannot be kept, if it cannot.

        The default limits are only a backstop. They stop nothing here, or no scripted model and no
        free one could run.
        """
        limits_cost = budget.cost_nanos != _DEFAULT["cost_nanos"]
        limits_tokens = budget.tokens != _DEFAULT["tokens"]
        problems = [
            _ADVICE[missing].format(name=name)
            for name, missing in self._models
            if (name, missing) not in self._reported
            and (limits_cost or (limits_tokens and missing == "usage"))
        ]
        if not problems:
            return None
        then = "Deploy that and resume the task, or resume it now to let such calls go uncounted."
        return " ".join([*problems, then])
