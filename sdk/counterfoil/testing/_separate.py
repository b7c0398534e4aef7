"""A bench's server in another process, for tests that have their own Django or our packages' names.

Only the engine and its database are there. Agents, steps and tools still run in the test's own
thread, so mocks, breakpoints and the test's database transaction all work.
"""

import atexit
import contextlib
import functools
import os
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, cast

from counterfoil._definitions.agent import Agent
from counterfoil._definitions.decorators import agents, tools
from counterfoil.protocol import Assignment, Backend, Ending, Report, SavedState, ToolCall, Verify
from counterfoil.testing._crashes import CrashPlan
from counterfoil.testing._embedded import EmbeddedServer, People, Views
from counterfoil.testing._link import Link, Proxy
from counterfoil.testing._stand_ins import AgentStandIn, ToolStandIn

_HIDDEN = ("DJANGO_SETTINGS_MODULE", "PYTHONPATH")
"""Either would show the server the user's project."""

_link: Link | None = None


def _link_to_server(python: str) -> Link:
    """One process serves every bench, unless an interrupted call has broken the link to it."""
    global _link
    if _link is None or _link.is_closed:
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [python, "-P", "-m", "counterfoil.testing._server_process", str(theirs.fileno())],
                env={name: value for name, value in os.environ.items() if name not in _HIDDEN},
                cwd=tempfile.gettempdir(),
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C must not keep it from deleting its database.
            )
        _link = Link(ours)
        atexit.register(_stop, os.getpid(), _link, process)
    return _link


def _stop(owner: int, link: Link, process: subprocess.Popen[bytes]) -> None:
    if os.getpid() == owner:
        link.close()
        process.wait()


class SeparateServer(EmbeddedServer):
    """`python` is an interpreter that has the server's package."""

    def __init__(self, python: str, policy: str, groups: list[str], plan: CrashPlan) -> None:
        self.plan, self._agents = plan, dict(agents)
        self._link, self._tools_sent = _link_to_server(python), -1
        self._link.target = self
        self.views = cast(Views, Proxy(self._call, "server.views"))
        self.people = cast(People, Proxy(functools.partial(self._call, "act"), "server.people"))
        stand_ins = {name: AgentStandIn(agent) for name, agent in self._agents.items()}
        self._call("start", policy, groups, stand_ins)

    def _call(self, method: str, *arguments: Any) -> Any:
        __tracebackhide__ = True
        if self._tools_sent != len(tools):  # A test, or a framework, may define one at any time.
            self._tools_sent = len(tools)
            self._link.call("set_tools", {name: ToolStandIn(tool) for name, tool in tools.items()})
        return self._link.call(method, *arguments)

    @contextlib.contextmanager
    def acting(self) -> Iterator[None]:
        yield  # The server does that round each action that it is sent.

    def deploy(self, code: Agent[..., Any]) -> None:
        self._agents[code.name] = code
        self._call("act", "server.deploy", AgentStandIn(code))

    def skip(self, seconds: float) -> None:
        self._call("act", "server.skip", seconds)

    def skip_to_next(self) -> bool:
        return bool(self._call("server.skip_to_next"))

    # The stand-ins call these.

    def run(self, agent: str, task: str, saved: SavedState) -> Ending:
        return self._agents[agent].run(self._backend(task), saved)

    def perform(self, tool: str, task: str, work: Assignment) -> Report:
        return tools[tool].perform(task, work)

    def undo(self, tool: str, task: str, effect: Verify) -> str | None:
        return tools[tool].undo(self._backend(task), effect)

    def _backend(self, task: str) -> Backend:
        return backend_over(self._call, task)


def backend_over(send: Callable[..., Any], task: str) -> Backend:
    """A task's backend that is in the process at the other end of a link."""

    def call(method: str, *arguments: Any) -> Any:
        return send(method, *map(_sendable, arguments))

    backend: Any = Proxy(call, "backend")
    # As in a runner, a tool is refused inside one of the project's transactions.
    backend.task, backend.is_remote = task, True
    return cast(Backend, backend)


def _sendable(argument: Any) -> Any:
    """A tool call's `document` is a method of the tool, which must not go with it."""
    if isinstance(argument, ToolCall):
        return replace(argument, document=functools.partial(dict, argument.document()))
    return [*map(_sendable, argument)] if isinstance(argument, list) else argument
