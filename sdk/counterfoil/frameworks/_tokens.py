"""Refuses a recorded call that the agent's code makes while it handles a streamed token.

A replay gives each text whole, and a model that is asked again after a crash gives other tokens.
So such a call could never be found again, and would block the task at its first replay. It is
refused before it runs instead, the first time that the code does it.
"""

from collections.abc import AsyncGenerator, Callable, Generator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from counterfoil._runtime.context import Execution
from counterfoil.frameworks import _runs
from counterfoil.protocol import Request

IsToken = Callable[[Any], bool]


@dataclass
class _Token:
    execution: Execution | None
    """None if the reader has left the stream at this token."""


_handling: ContextVar[_Token | None] = ContextVar("counterfoil_token", default=None)
"""Set from when the code is given a token until it asks for the next. Its tasks inherit that."""


class _Reader:
    """Follows one stream for the code that reads it."""

    def __init__(self, execution: Execution, is_token: IsToken) -> None:
        self._execution, self._is_token = execution, is_token
        self._token: _Token | None = None

        def refuse(request: Request) -> None:
            token = _handling.get()
            if token and token.execution is execution and "+" not in request.address:
                raise execution.refuse(
                    f"{request.name} was called for a token of a model's stream, so it did not "
                    "run. A replay would not get the same tokens. Pass tokens on with plain code, "
                    "and call steps and tools once the stream has ended."
                )

        if execution.framework_state.setdefault(_Reader, refuse) is refuse:
            execution.before_call.append(refuse)

    def asks(self) -> None:
        self._token = None
        _handling.set(None)

    def gets(self, item: Any) -> Any:
        self._token = _Token(self._execution) if self._is_token(item) else None
        _handling.set(self._token)
        return item

    def leaves(self) -> None:
        if self._token:
            self._token.execution = None

    __del__ = leaves  # A `break` drops the stream.


class _Stream(Generator[Any]):
    def __init__(self, items: Any, reader: _Reader) -> None:
        self._items, self._reader = items, reader

    def send(self, value: None) -> Any:
        self._reader.asks()
        return self._reader.gets(next(self._items))

    def throw(self, *error: Any) -> Any:
        self._reader.leaves()
        return self._items.throw(*error)


class _AsyncStream(AsyncGenerator[Any]):
    def __init__(self, items: Any, reader: _Reader) -> None:
        self._items, self._reader = items, reader

    async def asend(self, value: None) -> Any:
        self._reader.asks()
        return self._reader.gets(await anext(self._items))

    async def athrow(self, *error: Any) -> Any:
        self._reader.leaves()
        return await self._items.athrow(*error)

    async def aclose(self) -> None:
        self._reader.leaves()
        if close := getattr(self._items, "aclose", None):
            await close()


def watched(items: Any, is_token: IsToken = lambda item: True) -> Any:
    """Wrap a stream, sync or async, if it is the agent's own code that reads it."""
    if (branch := _runs.agent_code()) is None:
        return items
    kind = _AsyncStream if hasattr(items, "__anext__") else _Stream
    return kind(items, _Reader(branch.execution, is_token))
