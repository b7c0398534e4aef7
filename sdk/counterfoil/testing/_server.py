"""What a `Bench` needs of the server, and how it finds one without importing it.

The server's package advertises an entry point in the group `counterfoil.testing`. That names a
function of a policy, a list of groups and a `CrashPlan`, which returns an `EmbeddedServer`.
"""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from importlib import metadata
from typing import Any, ClassVar, Literal, Protocol, TypeVar
from uuid import UUID

from counterfoil._definitions.agent import Agent
from counterfoil._runtime import loop
from counterfoil.testing._crashes import CrashPlan, current_plan
from counterfoil.testing._views import Case, Question, Request, Unavailable

T = TypeVar("T")
Verdict = Literal["happened", "retry", "fail"]

MAX_SKIPS = 2000


class Views(Protocol):
    def tasks(self, agent: str) -> list[str]: ...
    def requests(self) -> list[Request]: ...
    def questions(self) -> list[Question]: ...
    def status(self, id: str) -> str: ...
    def events(self, id: str) -> list[str]: ...
    def case(self, id: str) -> Case: ...
    def outcome(self, id: str) -> Any: ...
    def not_done(self, id: str) -> list[str]: ...
    def oldest_in_doubt(self, id: str) -> UUID | None: ...
    def explain(self, id: str) -> str: ...
    def explain_unfinished(self) -> str: ...


class People(Protocol):
    def approve(self, id: str, by: str | None) -> None: ...
    def reject(self, id: str, by: str | None, reason: str) -> None: ...
    def request_changes(self, id: str, by: str | None, comment: str) -> None: ...
    def edit(self, id: str, by: str | None, changes: dict[str, Any]) -> None: ...
    def answer(self, id: str, by: str | None, value: object) -> None: ...
    def resolve(self, id: UUID, verdict: Verdict, result: object) -> None: ...
    def start(self, agent: str, input: object) -> str: ...
    def deliver(self, agent: str, key: str, name: str, value: object, input: object) -> str: ...
    def signal(self, id: str, name: str, value: object) -> None: ...
    def interrupt(self, id: str, message: str) -> None: ...
    def cancel(self, id: str) -> None: ...
    def kill(self, id: str) -> None: ...
    def resume(self, id: str) -> None: ...
    def retry(self, id: str) -> str: ...
    def raise_budget(self, id: str, limits: dict[str, Any]) -> None: ...
    def fork(self, id: str, seq: int) -> str: ...


class EmbeddedServer(Protocol):
    """An empty installation in this process, whose agents run only when it is told."""

    views: Views
    people: People

    def acting(self) -> AbstractContextManager[None]:
        """Raise refusals as `Refused`. Then run the agents until they need a person or time."""

    def deploy(self, code: Agent[..., Any], name: str) -> None: ...
    def skip(self, seconds: float) -> None: ...
    def skip_to_next(self) -> bool: ...


class ServerHandle:
    """Starts a server for one `Bench`, and refuses to use it once another bench has been made."""

    _latest: ClassVar["ServerHandle | None"] = None

    def __init__(self, policy: str, groups: Iterable[str]) -> None:
        if loop.running():
            raise Unavailable("A bench runs async agents by itself. Make the test a plain def.")
        start = _find_server()
        ServerHandle._latest = self
        self._server = start(policy, list(groups), current_plan.get() or CrashPlan())

    @property
    def server(self) -> EmbeddedServer:
        if ServerHandle._latest is not self:
            raise Unavailable("A later Bench has emptied this one's ledger. Use one at a time.")
        return self._server

    def act(self, action: Callable[[People], T]) -> T:
        with self.server.acting():
            return action(self.server.people)

    def until(self, found: Callable[[], T | None], what: str) -> T:
        """Skip from one due moment to the next until there is something to find."""
        __tracebackhide__ = True
        for _ in range(MAX_SKIPS):
            if (value := found()) is not None:
                return value
            if not self.server.skip_to_next():
                why = "nothing more is due"
                break
        else:
            why = f"{MAX_SKIPS:,} timers have fired"
        unfinished = self.server.views.explain_unfinished()
        raise AssertionError(f"Waited for {what}, but {why}.\n{unfinished}")


def _find_server() -> Callable[[str, list[str], CrashPlan], EmbeddedServer]:
    missing = "its package"
    for entry_point in metadata.entry_points(group="counterfoil.testing"):
        try:
            return entry_point.load()  # type: ignore[no-any-return]
        except ModuleNotFoundError as error:
            missing = f"module {error.name}"
    raise Unavailable(
        f"counterfoil.testing runs the real engine, and {missing} is missing. "
        "Install the Counterfoil server in this environment, and check that no module of "
        "yours named console, workers, approvals or ledger hides one of its own."
    )
