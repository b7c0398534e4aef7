"""The decorators, and the registry of what they defined in this process."""

from collections.abc import Callable
from typing import Any, TypedDict, TypeVar, Unpack, overload

from counterfoil._definitions.agent import Agent
from counterfoil._definitions.base import Definition, Names, P, R
from counterfoil._definitions.refusals import ErrorTests
from counterfoil._definitions.step import Model, Step
from counterfoil._definitions.tool import Tool
from counterfoil._errors import DefinitionError
from counterfoil._options import Approval, Budget, Duration, Rate, Retry
from counterfoil._results.pricing import Price, Usage

agents: dict[str, Agent[..., Any]] = {}
tools: dict[str, Tool[..., Any]] = {}

D = TypeVar("D", bound=Definition[..., Any])


class StepOptions(TypedDict, total=False):
    name: str | None
    timeout: Duration
    retry: Retry | int
    refusals: ErrorTests
    retryable: ErrorTests
    secret: Names


class ToolOptions(StepOptions, total=False):
    key: str | Callable[..., str] | None
    key_lifetime: Duration | None
    approval: Approval | None
    idempotent: bool | Duration
    settle: Duration
    rate: Rate | None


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
    *,
    name: str | None = ...,
    timeout: Duration = ...,
    secret: Names = ...,
    version: int = ...,
    budget: Budget | None = ...,
    concurrency: int | None = ...,
    subscribe: Names = ...,
    compensate_on_failure: bool = ...,
) -> Callable[[Callable[P, R]], Agent[P, R]]: ...
def agent(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    timeout: Duration = 300,
    secret: Names = (),
    version: int = 1,
    budget: Budget | None = None,
    concurrency: int | None = None,
    subscribe: Names = (),
    compensate_on_failure: bool = False,
) -> Any:
    """Declare a function that runs as a task. `timeout` bounds its own code between two calls."""

    def define(function: Callable[..., Any]) -> Agent[..., Any]:
        new = Agent(
            function,
            name=name,
            timeout=timeout,
            secret=secret,
            version=version,
            budget=budget,
            concurrency=concurrency,
            subscribe=subscribe,
            compensate_on_failure=compensate_on_failure,
        )
        return _register(agents, new)

    return define if function is None else define(function)


@overload
def model(function: Callable[P, R], /) -> Model[P, R]: ...
@overload
def model(
    *,
    price: Price | None = ...,
    usage: Callable[[Any], Usage] | None = ...,
    **options: Unpack[StepOptions],
) -> Callable[[Callable[P, R]], Model[P, R]]: ...
def model(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    timeout: Duration = 600,
    secret: Names = (),
    retry: Retry | int = 5,
    refusals: ErrorTests = (),
    retryable: ErrorTests = (),
    price: Price | None = None,
    usage: Callable[[Any], Usage] | None = None,
) -> Any:
    """Declare a call to a model: a step that counts its tokens and keeps each message once."""

    def define(function: Callable[..., Any]) -> Model[..., Any]:
        return Model(function, name, timeout, secret, retry, refusals, retryable, price, usage)

    return define if function is None else define(function)


@overload
def step(function: Callable[P, R], /) -> Step[P, R]: ...
@overload
def step(**options: Unpack[StepOptions]) -> Callable[[Callable[P, R]], Step[P, R]]: ...
def step(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    timeout: Duration = 300,
    secret: Names = (),
    retry: Retry | int = 3,
    refusals: ErrorTests = (),
    retryable: ErrorTests = (),
) -> Any:
    """Declare a call that is safe to run again. Its result is recorded, and replayed after."""

    def define(function: Callable[..., Any]) -> Step[..., Any]:
        return Step(function, name, timeout, secret, retry, refusals, retryable)

    return define if function is None else define(function)


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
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
    secret: Names = (),
    settle: Duration = 60,
    retry: Retry | int = 5,
    refusals: ErrorTests = (),
    retryable: ErrorTests = (),
    rate: Rate | None = None,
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
            secret=secret,
            settle=settle,
            retry=retry,
            refusals=refusals,
            retryable=retryable,
            rate=rate,
            declare=tool,
        )
        return _register(tools, new)

    return define if function is None else define(function)
