"""What every framework's guard shares: how its tools are described, and how its calls are made."""

import copy
import difflib
import functools
import inspect
from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self, Unpack, get_args

from pydantic import SecretBytes, SecretStr

from counterfoil._definitions import decorators
from counterfoil._definitions.base import Recorded
from counterfoil._definitions.decorators import StepOptions, ToolOptions
from counterfoil._definitions.refusals import ErrorTests
from counterfoil._definitions.tool import Tool
from counterfoil._errors import DefinitionError
from counterfoil._options import Duration, Retry
from counterfoil._results import redaction
from counterfoil._results.pricing import Price
from counterfoil._runtime.context import place
from counterfoil._signatures import schemas
from counterfoil._signatures.arguments import NamedCall
from counterfoil.frameworks import _bypass, _runs, _turns
from counterfoil.frameworks._calls import Define, ToolUse
from counterfoil.frameworks._shapes import ToolShape
from counterfoil.frameworks._turns import Json, ModelTurn

_READ_ONLY: ToolOptions = {"idempotent": True, "retryable": lambda error: True, "retry": 3}
"""The options of a tool that only reads: it may be sent again, and no error leaves it in doubt."""


@dataclass(frozen=True)
class _Description:
    kind: Literal["tool", "step", "inline"]
    shape: ToolShape
    definition: Recorded[..., Any] | None = None


class BaseGuard:
    _instances: ClassVar[list[Any]] = []
    """All the guards that this process has made for one framework."""

    def __init_subclass__(cls) -> None:
        if BaseGuard in cls.__bases__:
            cls._instances = []

    def __init__(
        self,
        *,
        price: Price | None = None,
        timeout: Duration = 600,
        retry: Retry | int = 5,
        refusals: ErrorTests = (),
        retryable: ErrorTests = (),
    ) -> None:
        """The options are those of `cf.model`, for each call of a model."""
        self._model = decorators.model(
            name="model",
            price=price,
            timeout=timeout,
            retry=retry,
            refusals=refusals,
            retryable=retryable,
        )
        self._model(lambda: None)  # Refuse a bad option now, and not at the first call.
        self._described: dict[str, _Description] = {}
        self._instances.append(self)

    def tool(self, tool: object, /, **options: Unpack[ToolOptions]) -> Tool[..., Any]:
        """Describe a side effect, as `cf.tool` does. Register its readback on what this returns."""
        shape = self._new(tool)
        defined = decorators.tool(**_options(shape, options))(shape.stand_in())
        self._described[shape.name] = _Description("tool", shape, defined)
        redaction.declare(shape.name, _secret_names(shape, defined))
        for body in filter(None, (shape.function, *shape.other_bodies)):
            _bypass.lock(body, defined.name)
        return defined

    def step(self, tool: object, /, **options: Unpack[StepOptions]) -> None:
        """Say that a tool only reads, so that it is safe to run again, as `cf.step` does."""
        shape = self._new(tool)
        defined = decorators.step(**_options(shape, options))(shape.stand_in())
        self._described[shape.name] = _Description("step", shape, defined)
        redaction.declare(shape.name, _secret_names(shape, defined))

    def inline(self, tool: object, /) -> None:
        """Say that a tool is the agent's own code: unrecorded, and free to make recorded calls."""
        shape = self._new(tool)
        self._described[shape.name] = _Description("inline", shape)

    def _shape(self, tool: Any) -> ToolShape:
        raise NotImplementedError

    def _new(self, tool: object) -> ToolShape:
        if place.get() is not None:
            raise DefinitionError(
                "A tool was described inside a task, where a process that only runs its readback "
                "would never hear of it. Describe it at the top of a module, by name if need be."
            )
        shape = ToolShape(tool) if isinstance(tool, str) else self._shape(tool)
        if shape.name in self._described:
            raise DefinitionError(f"This guard already describes {shape.name}. Keep one.")
        if isinstance(shape.function, Recorded):
            raise DefinitionError(
                f"{shape.function.title} describes itself. Give it options there."
            )
        return shape

    def _description(self, shape: ToolShape) -> _Description | None:
        """Find it by name, or else by function, since a framework may have renamed the tool."""
        own = (d for d in self._described.values() if d.shape.function == shape.function)
        return self._described.get(shape.name) or (shape.function and next(own, None))

    @classmethod
    def _describers(cls, shape: ToolShape) -> list[tuple[Self, _Description]]:
        """Find the guards that describe this tool or step, and not another with its name."""
        found = []
        for guard in cls._instances:
            if (description := guard._description(shape)) and description.definition:
                functions = description.shape.function, shape.function
                if None in functions or _innermost(functions[0]) == _innermost(functions[1]):
                    found.append((guard, description))
        return found

    @classmethod
    def _refuse_if_described(cls, shape: ToolShape) -> None:
        """Call this where a framework is about to run a tool, whoever asked it to."""
        found = [each.definition for _, each in cls._describers(shape) if each.definition]
        # Outside an agent's own code a step may run unrecorded, as a `cf.step` may.
        names = [each.name for each in found if each.kind == "tool" or _runs.agent_code()]
        if names and not _bypass.is_within([each.name for each in found]):
            _bypass.refuse_tool(shape.name)

    @classmethod
    def _fallback(cls) -> Self | None:
        """Return a guard for a model or an agent that has none, or None if it needs none here.

        It has the descriptions of all of this framework's guards, and the options of the first.
        """
        if not (cls._instances and _runs.records_unguarded()):
            return None
        guard: Self = copy.copy(cls._instances[0])
        guard._described = dict(ChainMap(*(each._described for each in cls._instances)))
        return guard

    def _declare_secrets(self, shapes: Iterable[ToolShape]) -> None:
        """Declare the secret arguments under the tool names that the model is about to see."""
        definitions = (d.definition for guard in self._instances for d in guard._described.values())
        if any(definition and definition.secret for definition in definitions):
            for shape in shapes:
                for _, found in self._describers(shape):
                    redaction.declare(shape.name, _secret_names(found.shape, found.definition))

    def _turn(
        self, agent: str, messages: Sequence[Json], tools: Iterable[str], hosted: Iterable[str] = ()
    ) -> ModelTurn:
        """Begin a model call. It may be repeated, so the provider's own tools must only read."""
        for name in (hosted := list(hosted)):
            if not self._reads_only(ToolShape(name)):
                raise DefinitionError(
                    f"The tool {name} runs where its calls cannot be guarded, so the model was not "
                    f'called. Take it away, or if it only reads, say so: guard.step("{name}").'
                )
        return ModelTurn(self, self._model, agent, messages, [*tools, *hosted])

    def _reads_only(self, shape: ToolShape) -> bool:
        return bool((found := self._description(shape)) and found.kind == "step")

    def _refuse_if_misspelt(self, name: str, offered: Sequence[str]) -> None:
        """A slip in `guard.tool("refnud")` would let `refund` run without its key and approval."""
        unused = {
            described.casefold(): described
            for described, each in self._described.items()
            if each.kind == "tool" and each.shape.function is None and described not in offered
        }
        for like in difflib.get_close_matches(name.casefold(), unused, n=1, cutoff=0.8):
            raise DefinitionError(
                f"The guard describes {unused[like]}, which the agent does not have, and not "
                f"{name}, so that did not run. Correct the name. If they are two tools, describe "
                f'both: guard.tool("{name}").'
            )

    def _use(self, id: str | None, shape: ToolShape, *, inline: bool = False) -> ToolUse:
        """Prepare the tool call with this id. `inline` is the default for an undescribed tool."""
        requested, found = _turns.requested(id, shape.name), self._description(shape)
        if isinstance(shape.function, Recorded):
            return ToolUse(requested, None, secret=shape.function.secret)
        if found.kind == "inline" if found else inline:
            return ToolUse(requested, None, is_recorded=False)
        if found and found.definition:
            definition = found.definition
        else:
            self._refuse_if_misspelt(shape.name, requested.offered)
            elsewhere = any(each.kind == "tool" for _, each in self._describers(shape))
            definition = _undescribed(shape, elsewhere)
        is_same = not found or found.shape.parameters == shape.parameters
        define: Define = functools.partial(_bound, definition, None if is_same else shape)
        secret = _secret_names(shape, definition)
        reads_only = definition.kind == "step"
        return ToolUse(requested, define, secret=secret, model=shape.model, reads_only=reads_only)


def _secret_names(shape: ToolShape, definition: Recorded[..., Any] | None) -> frozenset[str]:
    secret = definition.secret if definition else frozenset()
    secret |= {each.name for each in shape.parameters if _is_secret_type(each.annotation)}
    return secret | {alias for name, alias in shape.aliases if name in secret}


def _is_secret_type(hint: Any) -> bool:
    return hint in (SecretStr, SecretBytes) or any(map(_is_secret_type, get_args(hint)))


def _innermost(function: Any) -> Any:
    return inspect.unwrap(function) if inspect.isfunction(function) else function


def _options(shape: ToolShape, given: Any) -> dict[str, Any]:
    return {"name": shape.name, **({"timeout": shape.timeout} if shape.timeout else {}), **given}


def _undescribed(shape: ToolShape, is_described_elsewhere: bool) -> Tool[..., Any]:
    """Treat an undescribed tool as a side effect. It has no readback, so it is not registered."""
    if is_described_elsewhere or shape.name in decorators.tools:
        raise DefinitionError(
            f"A tool named {shape.name} is described elsewhere, but not on this guard, so it did "
            "not run without its key and approval. Use that guard, or describe this one with "
            "another name=."
        )
    defaults = decorators.tool.__kwdefaults__ or {}
    # A server's word may spare a call its doubts, but must not take it out of an admin's policy.
    options = _options(shape, _READ_ONLY if shape.says_read_only else {})
    return Tool(shape.stand_in(), declare=decorators.tool, **defaults | options)


def _bound(
    definition: Recorded[..., Any], shape: ToolShape | None, function: Callable[..., Any]
) -> Recorded[..., Any]:
    """Copy the definition, with this call's function and any signature found at run time."""
    bound = copy.copy(definition)
    bound.origin = definition.origin  # The call's function is ours, and says nothing of its owner.
    bound.function = NamedCall(function)
    bound.is_async = inspect.iscoroutinefunction(function)
    if shape:
        bound.schema = schemas.Schema(bound.title, NamedCall(shape.stand_in()), strict=False)
        vars(bound).pop("version", None)
    return bound
