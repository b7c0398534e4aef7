"""Runs a project's agents in its own environment, for `counterfoil replay`.

The server's process cannot import them: they need other packages, or a Django of their own. So it
has stand-ins, as a bench's server does, and `_project_process` runs the real ones.
"""

import contextlib
import socket
import subprocess
from collections.abc import Iterator, Mapping
from typing import Any

from counterfoil._definitions.agent import Agent
from counterfoil.supervision.errors import StartupError
from counterfoil.testing._link import Link
from counterfoil.testing._stand_ins import StandIn
from counterfoil.testing._views import Unavailable


@contextlib.contextmanager
def agents_of_project(
    python: str, apps: list[str], env: Mapping[str, str]
) -> Iterator[dict[str, Agent[..., Any]]]:
    """Yield the agents by name. Running one raises `Unavailable` if the process has ended."""
    ours, theirs = socket.socketpair()
    with theirs, contextlib.closing(link := Link(ours)):
        command = [python, "-m", "counterfoil.testing._project_process", str(theirs.fileno())]
        try:
            process = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]
            )
        except OSError as error:
            raise StartupError(f"{python} cannot be run: {error.strerror}.") from None
        theirs.close()
        try:
            StandIn.link, link.target = link, StandIn
            try:
                agents = link.call("load", apps)
            except Unavailable:
                why = "Install the same release of counterfoil-sdk in its environment."
                raise StartupError(f"{python} could not load the agents. {why}") from None
            yield agents
        finally:
            process.kill()
            process.wait()
