"""What every framework's guard shares: how its tools are described, and how its calls are made."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Unpack

from counterfoil import _decorators, _schema
from counterfoil._arguments import NamedCall
from counterfoil._definitions import Names, Recorded
from counterfoil._errors import DefinitionError
from counterfoil._options import Approval, Duration, Rate, Retry
from counterfoil._run.context import place
from counterfoil._tool import Tool
from counterfoil._usage import Price
from counterfoil.frameworks import _turns
from counterfoil.frameworks._calls import Define, ToolUse
from counterfoil.frameworks._shapes import Shape
from counterfoil.frameworks._turns import Json, Turn


class StepOptions(TypedDict, total=False):
    name: str
    timeout: Duration
    retry: Retry | int
    secret: Names


class ToolOptions(StepOptions, total=False):
    key: str | Callable[..., str]
    key_lifetime: Duration
    approval: Approval
    idempotent: bool | Duration
    settle: Duration
    rate: Rate


@dataclass(frozen=True)
class _Description:
    kind: Literal["tool", "step", "inline"]
    shape: Shape
    definition: Recorded[..., Any] | None = None


class BaseGuard:
    def __init__(
        self, *, price: Price | None = None, timeout: Duration = 600, retry: Retry | int = 5
    ) -> None:
        """The options are those of `cf.model`, for each call of a model."""
        self._model = _decorators.model(name="model", price=price, timeout=timeout, retry=retry)
        self._model(lambda: None)  # A bad option is refused now, and not at the first call.
        self._described: dict[str, _Description] = {}

    def tool(self, tool: object, /, **options: Unpack[ToolOptions]) -> Tool[..., Any]:
        """Describe a side effect, as `cf.tool` does. Register its readback on what this returns."""
        shape = self._new(tool)
        defined = _decorators.tool(**_options(shape, options))(shape.stand_in())
        self._described[shape.name] = _Description("tool", shape, defined)
        return defined

    def step(self, tool: object, /, **options: Unpack[StepOptions]) -> None:
        """Say that a tool only reads, so that it is safe to run again, as `cf.step` does."""
        shape = self._new(tool)
        defined = _decorators.step(**_options(shape, options))(shape.stand_in())
        self._described[shape.name] = _Description("step", shape, defined)

    def inline(self, tool: object, /) -> None:
        """Say that a tool is the agent's own code: unrecorded, and free to make recorded calls."""
        shape = self._new(tool)
        self._described[shape.name] = _Description("inline", shape)

    def _shape(self, tool: Any) -> Shape:
        raise NotImplementedError

    def _new(self, tool: object) -> Shape:
        if place.get() is not None:
            raise DefinitionError(
                "A tool was described inside a task, where a process that only runs its readback "
                "would never hear of it. Describe it at the top of a module, by name if need be."
            )
        shape = Shape(tool) if isinstance(tool, str) else self._shape(tool)
        if shape.name in self._described:
            raise DefinitionError(f"This guard already describes {shape.name}. Keep one.")
        if isinstance(shape.function, Recorded):
            raise DefinitionError(
                f"{shape.function.title} describes itself. Give it options there."
            )
        return shape

    def _description(self, shape: Shape) -> _Description | None:
        """A tool that its framework has renamed is still known by its function."""
        own = (d for d in self._described.values() if d.shape.function == shape.function)
        return self._described.get(shape.name) or (shape.function and next(own, None))

    def _turn(
        self, agent: str, messages: Sequence[Json], tools: Iterable[str], hosted: Iterable[str] = ()
    ) -> Turn:
        """`hosted` tools are run by the provider, within the call, which may be repeated."""
        for name in (hosted := list(hosted)):
            if name not in self._described or self._described[name].kind != "step":
                raise DefinitionError(
                    f"The tool {name} runs where its calls cannot be guarded, so the model was not "
                    f'called. Take it away, or if it only reads, say so: guard.step("{name}").'
                )
        return Turn(self._model, agent, messages, [*tools, *hosted])

    def _reads_only(self, shape: Shape) -> bool:
        return bool((found := self._description(shape)) and found.kind == "step")

    def _use(self, id: str | None, shape: Shape, *, inline: bool = False) -> ToolUse:
        """With `inline`, that is what it is unless it has been described."""
        asked, found = _turns.asked(id, shape.name), self._description(shape)
        if isinstance(shape.function, Recorded):
            return ToolUse(asked, None, is_one_call=True)
        if found.kind == "inline" if found else inline:
            return ToolUse(asked, None, is_one_call=False)
        definition = found.definition if found and found.definition else _undescribed(shape)
        is_same = not found or found.shape.parameters == shape.parameters
        define: Define = functools.partial(_bound, definition, None if is_same else shape)
        return ToolUse(asked, define, is_one_call=True)


def _options(shape: Shape, given: Any) -> dict[str, Any]:
    return {"name": shape.name, **({"timeout": shape.timeout} if shape.timeout else {}), **given}


def _undescribed(shape: Shape) -> Tool[..., Any]:
    """It has no readback to be found by, so it needs no place in the registry."""
    if shape.name in _decorators.tools:
        raise DefinitionError(
            f"A tool named {shape.name} is described elsewhere, but not on this guard, so it did "
            "not run without its key and approval. Use that guard, or describe this one with "
            "another name=."
        )
    defaults = _decorators.tool.__kwdefaults__ or {}
    return Tool(shape.stand_in(), **defaults | _options(shape, {}))


def _bound(
    definition: Recorded[..., Any], shape: Shape | None, function: Callable[..., Any]
) -> Recorded[..., Any]:
    """The definition, with one call's function, and the signature that it turned out to have."""
    bound = copy.copy(definition)
    bound.function = NamedCall(function)
    bound.is_async = inspect.iscoroutinefunction(function)
    if shape:
        bound.schema = _schema.Schema(bound.title, NamedCall(shape.stand_in()), strict=False)
        vars(bound).pop("version", None)
    return bound
