"""A bench's line to the server, which is found by name so that the SDK never depends on it."""

import importlib
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from counterfoil._runtime import loop
from counterfoil.testing import _crashes
from counterfoil.testing._views import Unavailable

T = TypeVar("T")

MOST_SKIPS = 2000


class Link:
    def __init__(self, policy: str, groups: Iterable[str]) -> None:
        if loop.running():
            raise Unavailable("A bench runs async agents by itself. Make the test a plain def.")
        try:
            server = importlib.import_module("console.testing")
        except ModuleNotFoundError as error:
            raise Unavailable(
                f"counterfoil.testing runs the real engine, and module {error.name} is missing. "
                "Install the Counterfoil server in this environment, and check that no module of "
                "yours named console, workers, approvals or ledger hides one of its own."
            ) from error
        self._server = server.fresh(policy, list(groups), _crashes.plan.get() or _crashes.Plan())

    def read(self, what: str, /, *arguments: Any) -> Any:
        return self._server.call(what, *arguments)

    def act(self, what: str, /, *arguments: Any, **options: Any) -> Any:
        """Then let the agents run until only a person or the clock could move them on."""
        result = self._server.call(what, *arguments, **options)
        self._server.call("settle")
        return result

    def until(self, found: Callable[[], T | None], what: str) -> T:
        """Skip from one due moment to the next until there is something to find."""
        __tracebackhide__ = True
        for _ in range(MOST_SKIPS):
            if (value := found()) is not None:
                return value
            if not self._server.call("skip_to_next"):
                why = "nothing more is due"
                break
        else:
            why = f"{MOST_SKIPS:,} timers have fired"
        raise AssertionError(f"Waited for {what}, but {why}.\n{self.read('standing')}")
