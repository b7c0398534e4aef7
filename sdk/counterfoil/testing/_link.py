"""Calls between a test's process and the bench's server, over a socket that only the two have.

Either side may call the other while it waits for a reply, so the calls nest as they would in one
process. Values are pickled, and may use only Python's classes and the SDK's, since neither side can
import the other's modules.
"""

import functools
import operator
import pickle
import socket
import traceback
from io import BytesIO
from typing import Any

from counterfoil.testing._views import Unavailable


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        package = type(value).__module__.partition(".")[0]
        if package in ("builtins", "counterfoil"):
            return NotImplemented
        if isinstance(value, BaseException):
            return RuntimeError, ("".join(traceback.format_exception(value)),)
        if isinstance(value, str):  # Such as a name that is a member of the user's enum.
            return str, (str.__str__(value),)
        return NotImplemented


class Link:
    """The other side calls `target`'s methods by their dotted names."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._stream = connection, connection.makefile("rb")
        self.target: object = None
        self.is_closed = False

    def call(self, method: str, *arguments: Any) -> Any:
        __tracebackhide__ = True
        request = _pickled("call", (method, arguments))
        try:
            self._connection.sendall(request)
            kind, content = self.serve()
        except BaseException as error:
            self.close()  # After Ctrl-C or a timeout, the sides no longer agree who speaks next.
            if isinstance(error, EOFError | OSError):
                raise Unavailable("The bench's server has stopped. Make a new Bench.") from None
            raise
        if kind == "raise":
            raise content
        return content

    def serve(self) -> tuple[str, Any]:
        """Answer the other side's calls, until it sends a reply instead."""
        while True:
            kind, content = pickle.load(self._stream)
            if kind != "call":
                return kind, content
            method, arguments = content
            try:
                reply = _pickled("return", operator.attrgetter(method)(self.target)(*arguments))
            except BaseException as error:
                reply = _pickled("raise", error)
            self._connection.sendall(reply)

    def close(self) -> None:
        self.is_closed = True
        self._stream.close()
        self._connection.close()


class Proxy:
    """Passes each call of a method to `call`, with a prefix before its name."""

    def __init__(self, call: Any, prefix: str) -> None:
        self._call, self._prefix = call, prefix

    def __getattr__(self, name: str) -> Any:
        return functools.partial(self._call, f"{self._prefix}.{name}")


def _pickled(kind: str, content: object) -> bytes:
    _Pickler(buffer := BytesIO()).dump((kind, content))
    return buffer.getvalue()
