"""The three decorators, and the registry of what they defined in this process."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

from counterfoil._definitions import Agent, Definition, P, R, Step
from counterfoil._errors import DefinitionError
from counterfoil._options import Approval, Duration, Retry
from counterfoil._tool import Tool

agents: dict[str, Agent[..., Any]] = {}
tools: dict[str, Tool[..., Any]] = {}

D = TypeVar("D", bound=Definition[..., Any])


def _register(registry: dict[str, D], new: D) -> D:
    if (old := registry.setdefault(new.name, new)) is not new:
        raise DefinitionError(
            f"Two {new.kind}s are named {new.name}: one in {old.__module__} and one in "
            f"{new.__module__}. The ledger knows them by name, so give one another name=."
        )
    return new


@overload
def agent(function: Callable[P, R], /) -> Agent[P, R]: ...
@overload
def agent(
    *, name: str | None = ..., timeout: Duration = ...
) -> Callable[[Callable[P, R]], Agent[P, R]]: ...
def agent(function: Any = None, /, *, name: str | None = None, timeout: Duration = 300) -> Any:
    """Declare a function that runs as a task. `timeout` bounds its own code between two calls."""

    def define(function: Callable[..., Any]) -> Agent[..., Any]:
        return _register(agents, Agent(function, name, timeout))

    return define if function is None else define(function)


@overload
def step(function: Callable[P, R], /) -> Step[P, R]: ...
@overload
def step(
    *, name: str | None = ..., timeout: Duration = ..., retry: Retry | int = ...
) -> Callable[[Callable[P, R]], Step[P, R]]: ...
def step(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    timeout: Duration = 300,
    retry: Retry | int = 3,
) -> Any:
    """Declare a call that is safe to run again. Its result is recorded, and replayed after."""

    def define(function: Callable[..., Any]) -> Step[..., Any]:
        return Step(function, name=name, timeout=timeout, retry=retry)

    return define if function is None else define(function)


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    *,
    name: str | None = ...,
    key: str | Callable[..., str] | None = ...,
    key_lifetime: Duration | None = ...,
    approval: Approval | None = ...,
    idempotent: bool | Duration = ...,
    timeout: Duration = ...,
    settle: Duration = ...,
    retry: Retry | int = ...,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    key: str | Callable[..., str] | None = None,
    key_lifetime: Duration | None = None,
    approval: Approval | None = None,
    idempotent: bool | Duration = False,
    timeout: Duration = 60,
    settle: Duration = 60,
    retry: Retry | int = 5,
) -> Any:
    """Declare a side effect. It runs only once its intent is committed, and never blindly twice."""

    def define(function: Callable[..., Any]) -> Tool[..., Any]:
        new = Tool(
            function,
            name=name,
            key=key,
            key_lifetime=key_lifetime,
            approval=approval,
            idempotent=idempotent,
            timeout=timeout,
            settle=settle,
            retry=retry,
        )
        return _register(tools, new)

    return define if function is None else define(function)
