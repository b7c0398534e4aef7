"""One task on a bench: what became of it, and what an operator can do to it."""

from typing import Any, Literal

from counterfoil import codec
from counterfoil._options import Money
from counterfoil.testing._server import ServerHandle, as_json
from counterfoil.testing._views import Case

__tracebackhide__ = True  # pytest then shows a failure at the test's own line.


class Task:
    def __init__(self, handle: ServerHandle, id: str) -> None:
        self._handle, self.id = handle, id

    def __repr__(self) -> str:
        return f"<Task {self.id}>"

    @property
    def status(self) -> str:
        return self._handle.server.views.status(self.id)

    @property
    def events(self) -> list[str]:
        """The types of its events, in order. The first is event 1."""
        return self._handle.server.views.events(self.id)

    @property
    def case(self) -> Case:
        return self._handle.server.views.case(self.id)

    @property
    def not_done(self) -> list[str]:
        """What its `cf.Partial` result left undone."""
        return self._handle.server.views.not_done(self.id)

    def result(self) -> Any:
        """Skip time until the task stops, and return its result. Fail the test if it has none."""
        if self._stopped() != "completed":
            raise AssertionError(self._handle.server.views.explain(self.id))
        return codec.decode(self._handle.server.views.outcome(self.id))

    def error(self) -> str:
        """Skip time until the task fails or is blocked, and return why. Otherwise fail the test."""
        if self._stopped() not in ("failed", "blocked"):
            raise AssertionError(self._handle.server.views.explain(self.id))
        why = codec.decode(self._handle.server.views.outcome(self.id))
        return f"{why['type']}: {why['message']}" if isinstance(why, dict) else str(why)

    def _stopped(self) -> str:
        going = ("queued", "running", "waiting")
        return self._handle.until(
            lambda: None if (status := self.status) in going else status, f"task {self.id} to end"
        )

    def signal(self, name: str, value: Any = None) -> None:
        self._handle.act(lambda people: people.signal(self.id, name, as_json(value)))

    def interrupt(self, message: str) -> None:
        self._handle.act(lambda people: people.interrupt(self.id, message))

    def cancel(self) -> None:
        self._handle.act(lambda people: people.cancel(self.id))

    def kill(self) -> None:
        self._handle.act(lambda people: people.kill(self.id))

    def resume(self) -> None:
        self._handle.act(lambda people: people.resume(self.id))

    def raise_budget(self, **limits: Money) -> None:
        """Raise the task's limits, which are named as in `cf.Budget`."""
        self._handle.act(lambda people: people.raise_budget(self.id, limits))

    def fork(self, seq: int) -> "Task":
        """Start a new task that has this one's history up to that event."""
        return Task(self._handle, self._handle.act(lambda people: people.fork(self.id, seq)))

    def retry(self) -> "Task":
        """Carry a failed task on from where it failed. Returns the same task."""
        return Task(self._handle, self._handle.act(lambda people: people.retry(self.id)))

    def resolve(self, verdict: Literal["happened", "retry", "fail"], result: Any = None) -> None:
        """Give a person's verdict on its oldest call in doubt."""
        doubt = self._handle.until(
            lambda: self._handle.server.views.oldest_in_doubt(self.id), "a call in doubt"
        )
        self._handle.act(lambda people: people.resolve(doubt, verdict, as_json(result)))
