"""What every guard does for MCP servers: it reads their hints, and waits for one that is down.

An agent connects to its servers in its own code, and so connects again at every resume. An error
there would end the replay before its recorded calls, which would look like a change of the code.
"""

import contextlib
import secrets
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel

from counterfoil._errors import Error
from counterfoil._runtime.background.imports import when_imported
from counterfoil._runtime.context import hashed_name
from counterfoil._variables import setting
from counterfoil.frameworks import _runs
from counterfoil.frameworks._patches import wraps_method

_is_reaching: ContextVar[bool] = ContextVar("counterfoil_is_reaching", default=False)
"""True inside `reach`, since one library's client may be built on another's."""


def is_read_only(annotations: object) -> bool:
    hints = annotations.model_dump() if isinstance(annotations, BaseModel) else annotations
    names = "readOnlyHint", "read_only_hint"
    return isinstance(hints, dict) and any(hints.get(name) is True for name in names)


async def reach(
    server: object, attempt: Callable[[], Awaitable[Any]], *, always_wait: bool = False
) -> Any:
    """Connect to a server or list its tools. On replay, wait for as long as that fails.

    If it failed when the task first came here, the agent gets the error, then and on every replay.
    """
    if (branch := _runs.agent_code()) is None or _is_reaching.get():
        return await attempt()
    name = _name(server)
    while True:
        forks = branch._forks
        try:
            with setting(_is_reaching, True):
                return await attempt()
        except Error:
            raise
        except Exception as error:
            marker = f"counterfoil.unreachable.{hashed_name(name)}"
            if not always_wait and _runs.is_patched(branch, marker):
                raise
            about = {"server": name, "error": type(_innermost(error)).__name__}
        branch._forks = forks  # The failed attempt's tasks must not renumber later ones.
        waiting = _runs.side_branch(branch, secrets.token_hex())
        await _runs.operate(waiting, "wait_for_server", about, later=True)


def _name(client: object) -> str:
    """Name a server by its host or its command. The rest of either may hold a token."""
    transport = getattr(client, "transport", None) or getattr(client, "server", None)
    for source in (getattr(client, "params", None), transport):
        given = source if isinstance(source, dict) else getattr(source, "__dict__", {"url": source})
        if isinstance(url := given.get("url"), str):
            return urlsplit(url).netloc.rpartition("@")[2]
        if command := given.get("command"):
            return str(command)
    return type(client).__name__


def _innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error.__cause__ if isinstance(error, RuntimeError) and error.__cause__ else error


async def reaching(method: Any, client: Any, *args: Any, **options: Any) -> Any:
    """A wrapper for a client's method that connects or lists tools."""
    return await reach(client, lambda: method(client, *args, **options))


class _Listeners(list[dict[str, bool]]):
    """Where one execution collects hints."""


@contextlib.contextmanager
def collecting_hints() -> Iterator[dict[str, bool]]:
    """Note whether each tool that is listed meanwhile only reads, where a framework drops that."""
    branch, hints = _runs.agent_code(), dict[str, bool]()
    listeners = branch.execution.framework_state.setdefault(_Listeners, []) if branch else []
    listeners.append(hints)
    try:
        yield hints
    finally:
        listeners[:] = [each for each in listeners if each is not hints]


async def _list_tools(listing: Any, *args: Any, **options: Any) -> Any:
    result, branch = await listing(*args, **options), _runs.agent_code()
    for hints in branch.execution.framework_state.get(_Listeners, ()) if branch else ():
        for tool in result.tools:
            hints[tool.name] = hints.get(tool.name, True) and is_read_only(tool.annotations)
    return result


async def _enter(enter: Any, client: Any) -> Any:
    async def attempt() -> Any:
        try:
            return await enter(client)
        except Exception:
            client._entered = client._session is not None  # Let it be entered again.
            raise

    return await reach(client, attempt)


def _wrap_when_imported(module: str, kind: str, **wrappers: Any) -> None:
    """These libraries are slow to import, and most agents do not use them."""

    def wrap(_: object) -> None:
        owner = getattr(sys.modules[module], kind)
        for name, wrapper in wrappers.items():
            if hasattr(owner, name):
                wraps_method(owner, name)(wrapper)

    when_imported(module, wrap)


_wrap_when_imported("fastmcp.client.client", "Client", _connect=reaching, list_tools=reaching)
_wrap_when_imported("mcp.client.client", "Client", __aenter__=_enter, list_tools=reaching)
_wrap_when_imported("mcp.client.session", "ClientSession", list_tools=_list_tools)
