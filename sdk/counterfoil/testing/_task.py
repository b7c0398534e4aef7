"""One task on a bench: what became of it, and what an operator can do to it."""

from typing import Any, Literal

from counterfoil._options import Money
from counterfoil.testing._link import Link
from counterfoil.testing._views import Case


class Task:
    def __init__(self, link: Link, id: str) -> None:
        self._link, self.id = link, id

    def __repr__(self) -> str:
        return f"<Task {self.id}>"

    @property
    def status(self) -> str:
        return str(self._link.read("status", self.id))

    @property
    def events(self) -> list[str]:
        """The types of its events, in order. The first is event 1."""
        return list(self._link.read("events", self.id))

    @property
    def case(self) -> Case:
        case: Case = self._link.read("case", self.id)
        return case

    @property
    def not_done(self) -> list[str]:
        """What its `cf.Partial` result left undone."""
        return list(self._link.read("not_done", self.id))

    def result(self) -> Any:
        """Skip time until it stops. Unless it has completed, the test fails."""
        __tracebackhide__ = True
        if self._stopped() != "completed":
            raise AssertionError(self._link.read("story", self.id))
        return self._link.read("outcome", self.id)

    def error(self) -> str:
        """Skip time until it stops, and say why it failed or is blocked. Else the test fails."""
        __tracebackhide__ = True
        if self._stopped() not in ("failed", "blocked"):
            raise AssertionError(self._link.read("story", self.id))
        why = self._link.read("outcome", self.id)
        return f"{why['type']}: {why['message']}" if isinstance(why, dict) else str(why)

    def _stopped(self) -> str:
        __tracebackhide__ = True
        going = ("queued", "running", "waiting")
        return self._link.until(
            lambda: None if (status := self.status) in going else status, f"task {self.id} to end"
        )

    def signal(self, name: str, value: Any = None) -> None:
        self._link.act("signal", self.id, name, value)

    def interrupt(self, message: str) -> None:
        self._link.act("operate", "interrupt", self.id, message)

    def cancel(self) -> None:
        self._link.act("operate", "cancel", self.id)

    def kill(self) -> None:
        self._link.act("operate", "kill", self.id)

    def resume(self) -> None:
        self._link.act("operate", "resume", self.id)

    def raise_budget(self, **limits: Money) -> None:
        """`limits` are those of `cf.Budget`."""
        self._link.act("operate", "raise_budget", self.id, **limits)

    def fork(self, seq: int) -> "Task":
        """A new task that knows what this one did before that event."""
        return Task(self._link, str(self._link.act("operate", "fork", self.id, seq)))

    def retry(self) -> "Task":
        """Carry a failed task on from where it failed. Returns the same task."""
        return Task(self._link, str(self._link.act("operate", "retry", self.id)))

    def resolve(self, verdict: Literal["happened", "retry", "fail"], result: Any = None) -> None:
        """Give a person's verdict on its oldest call in doubt."""
        __tracebackhide__ = True
        doubt = self._link.until(lambda: self._link.read("doubt", self.id), "a call in doubt")
        self._link.act("resolve", doubt, verdict, result)
