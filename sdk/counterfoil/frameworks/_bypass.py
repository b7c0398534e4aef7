"""Refuses a call of a guarded tool that bypasses the guard, and so would not be recorded."""

import contextlib
import inspect
from collections.abc import Callable, Collection, Iterator
from types import CodeType, FunctionType
from typing import Any, NoReturn

from counterfoil._definitions import decorators
from counterfoil._errors import MisplacedCall
from counterfoil._runtime.context import Branch, Call, place
from counterfoil.protocol import Raised

_CHECK = "_counterfoil_check"

_running: list[str] = []
"""The names of the guarded calls that are running in this process."""


def refuse(message: str) -> NoReturn:
    """Fail the task, since a framework would give an error to the model. Outside one, raise."""
    if isinstance(branch := place.get(), Branch):
        branch.execution.scheduler.fail(Raised(MisplacedCall.__name__, message))
    raise MisplacedCall(message)


def refuse_tool(name: str) -> NoReturn:
    refuse(
        f"The tool {name} is described to a guard, but was called past it, with no record or "
        "approval, so it did not run. Let a guarded agent's model call it, or in an agent's own "
        "code call what guard.tool() returned."
    )


@contextlib.contextmanager
def running(name: str) -> Iterator[None]:
    _running.append(name)
    try:
        yield
    finally:
        _running.remove(name)


def is_within(names: Collection[str]) -> bool:
    """Whether this code is part of a recorded call that has one of these names."""
    if (where := place.get()) is None:
        # A wrapper may hand the function to a thread that lacks the call's context.
        return any(name in _running for name in names)
    return isinstance(where, Call) and where.name in names


class _Check:
    """Runs in place of a locked function, and calls the original only if that is allowed."""

    def __init__(self, function: FunctionType, original: FunctionType) -> None:
        self._function, self._original = function, original
        self.tools: list[tuple[object, str]] = []
        """For each tool made of the function: its instance if it is a method, and its name."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        first = args[0] if args else None
        names = [name for owner, name in self.tools if owner is None or owner is first]
        if names and not (is_within(names) or self._is_its_own_tool()):
            refuse_tool(self._function.__name__)
        return self._original(*args, **kwargs)

    def _is_its_own_tool(self) -> bool:
        """Whether the running call is a `cf.tool` that was made from this same function."""
        tool = isinstance(call := place.get(), Call) and decorators.tools.get(call.name)
        return bool(tool and tool.function.function is self._function)


def lock(body: Callable[..., Any], name: str) -> None:
    """Make the function refuse to run, except within the recorded call of that name.

    The function is changed in place, because its module, its framework's tool and every copy of
    that tool already hold it. Other kinds of callable are caught only by their tool's name.
    """
    function = getattr(body, "__func__", body)
    is_generator = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    if is_generator or not isinstance(function, FunctionType):
        return
    if _CHECK not in (function.__kwdefaults__ or {}):
        original = _copy(function)
        function.__code__ = _checking_code(function)
        function.__kwdefaults__ = {_CHECK: _Check(function, original)}
        vars(function)["__wrapped__"] = original  # This is where `inspect.signature` looks.
    assert function.__kwdefaults__
    function.__kwdefaults__[_CHECK].tools.append((getattr(body, "__self__", None), name))


def _copy(function: FunctionType) -> FunctionType:
    copied = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    for name in ("__name__", "__qualname__", "__doc__", "__annotations__", "__kwdefaults__"):
        setattr(copied, name, getattr(function, name))
    vars(copied).update(vars(function))
    return copied


def _checking_code(function: FunctionType) -> CodeType:
    """Compile code that only calls the check. It needs as many free variables as the old code."""
    free = ", ".join(f"_{number}" for number in range(len(function.__code__.co_freevars)))
    is_async = inspect.iscoroutinefunction(function)
    source = f"""
def enclosing({free}):
    {"async " * is_async}def checked(*args, {_CHECK}, **kwargs):
        {f"nonlocal {free}" if free else ""}
        return {"await " * is_async}{_CHECK}(*args, **kwargs)
    return checked
"""
    names: dict[str, Any] = {}
    exec(compile(source, "<described to a guard>", "exec"), names)
    code: CodeType = names["enclosing"](*function.__code__.co_freevars).__code__
    return code.replace(co_name=function.__code__.co_name)
