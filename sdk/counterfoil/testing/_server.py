"""Starts a bench's server, in the test's own process if it can be loaded there."""

import importlib.util
import os
import shutil
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from counterfoil import codec
from counterfoil._definitions.decorators import agents, tools
from counterfoil._runtime import loop
from counterfoil.testing import _embedded
from counterfoil.testing._crashes import CrashPlan, current_plan
from counterfoil.testing._embedded import EmbeddedServer, People
from counterfoil.testing._separate import SeparateServer
from counterfoil.testing._views import Unavailable

T = TypeVar("T")

MAX_SKIPS = 2000
_SERVER_PACKAGES = ("approvals", "console", "ledger", "workers")


def as_json(value: object) -> Any:
    """People and other systems send JSON, so a test's values go the same way."""
    return codec.plain(codec.encode(value))


class ServerHandle:
    """Starts a server for one `Bench`, and refuses to use it once another bench has been made."""

    _latest: ClassVar["ServerHandle | None"] = None

    def __init__(self, policy: str, groups: Iterable[str]) -> None:
        if loop.running():
            raise Unavailable("A bench runs async agents by itself. Make the test a plain def.")
        ServerHandle._latest = self
        self._server = _start(policy, list(groups), current_plan.get() or CrashPlan())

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


def _start(policy: str, groups: list[str], plan: CrashPlan) -> EmbeddedServer:
    entry_point = _embedded.advertised_server()
    if entry_point and not _has_own_django() and not _hides_the_server(entry_point.module):
        return _embedded.load_server()(policy, groups, plan, dict(agents), tools)
    python = sys.executable if entry_point else _python_of_command()
    return SeparateServer(python, policy, groups, plan)


def _has_own_django() -> bool:
    conf = sys.modules.get("django.conf")
    if conf and conf.settings.configured:
        return not getattr(conf.settings, "THROWAWAY", False)  # Set by an earlier bench's server.
    return bool(os.environ.get("DJANGO_SETTINGS_MODULE"))


def _hides_the_server(module: str) -> bool:
    """Whether importing one of the server's packages would give a module of the user's instead."""
    roots = set()
    for spec in map(importlib.util.find_spec, _SERVER_PACKAGES):
        if not (spec and spec.origin):
            return True
        roots.add(Path(spec.origin).parent.parent)
    return len(roots) > 1 or not roots.pop().joinpath(*module.split(".")).exists()


def _python_of_command() -> str:
    """The interpreter of the environment that the `counterfoil` command was installed in."""
    command = shutil.which("counterfoil")
    for name in ("python", "python3"):
        if command and (python := Path(command).resolve().with_name(name)).exists():
            return str(python)
    raise _embedded.server_missing("its package")
