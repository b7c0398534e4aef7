"""A tool: a function with a side effect, and what its author says about making it safe."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from counterfoil import _codec, _outcomes
from counterfoil._arguments import NamedCall, by_name
from counterfoil._business_key import BusinessKey
from counterfoil._context import Call, current_branch, inside
from counterfoil._definitions import P, R, Recorded, plain_function
from counterfoil._errors import DefinitionError
from counterfoil._options import Approval, Duration, Retry, as_retry, seconds
from counterfoil._protocol import Gate, Reading, Run, ToolCall

Hook = TypeVar("Hook", bound=Callable[..., Any])

KEY_LIFETIME_AT_TARGET = 12 * 3600.0


class Tool(Recorded[P, R]):
    kind = "tool"

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None,
        key: str | Callable[..., str] | None,
        key_lifetime: Duration | None,
        approval: Approval | None,
        idempotent: bool | Duration,
        timeout: Duration,
        settle: Duration,
        retry: Retry | int,
    ) -> None:
        super().__init__(function, name, timeout)
        self.retry = as_retry(retry)
        self.settle = seconds(f"{self.title}: settle", settle, allow_zero=True)
        if isinstance(idempotent, bool):
            self.idempotent_for = KEY_LIFETIME_AT_TARGET if idempotent else None
        else:
            self.idempotent_for = seconds(f"{self.title}: idempotent", idempotent)
        if self.idempotent_for is not None and self.idempotent_for <= self.timeout:
            raise DefinitionError(
                f"{self.title}: idempotent takes True, or how long the target remembers a key, "
                f"which must be longer than the timeout ({self.timeout:g} s)."
            )
        self._key = None if key is None else BusinessKey(self.name, self.function, key)
        self.key_lifetime = None
        if key_lifetime is not None:
            if key is None:
                raise DefinitionError(f"{self.title} has a key_lifetime but no key. Add key=.")
            self.key_lifetime = seconds(f"{self.title}: key_lifetime", key_lifetime)
        if not isinstance(approval, Approval | None):
            raise DefinitionError(f"{self.title}: approval takes cf.Approval(), not {approval!r}.")
        self.approval = approval
        self._when = (
            self._hook("approval test", approval.when) if approval and approval.when else None
        )
        self._readback: NamedCall | None = None

    def _hook(self, role: str, function: Callable[..., Any]) -> NamedCall:
        owner = f"The {role} of tool {self.name}"
        hook = plain_function(function, owner)
        self.function.must_supply(hook.required, owner)
        return hook

    def readback(self, function: Hook) -> Hook:
        """Register how to ask the target whether a call in doubt had its effect."""
        if self._readback:
            raise DefinitionError(f"{self.title} already has a readback. Keep one.")
        self._readback = self._hook("readback", function)
        return function

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        branch = current_branch(self.title)
        bound = self.function.signature.bind(*args, **kwargs)
        bound.apply_defaults()  # An approver must see every value that will be used.
        named = by_name(bound)
        arguments = self._encode(named)
        key = self._key(named) if self._key else None
        gate = self._gate(named)
        request = ToolCall(
            address=branch.next_address(),
            name=self.name,
            arguments=arguments,
            timeout=self.timeout,
            retry=self.retry,
            version=self.version,
            settle=self.settle,
            idempotent_for=self.idempotent_for,
            has_readback=self._readback is not None,
            key=key,
            key_lifetime=self.key_lifetime,
            gate=gate,
        )
        return self._call(branch.backend, request)

    def _gate(self, named: Mapping[str, Any]) -> Gate | None:
        if self.approval is None:
            return None
        try:
            needed = self._when is None or bool(self._when(named))
        except Exception:
            needed = True  # A test that cannot be evaluated never waives approval.
        return Gate(self.approval.quorum, self.approval.expires) if needed else None

    def read_back(self, task: str, run: Run) -> Reading:
        if self._readback is None:
            return _outcomes.reading(_outcomes.Inconclusive("This code has no readback for it."))
        try:
            with inside(Call("readback", self.name, task, run.key, run.attempt)):
                return _outcomes.reading(self._readback(_codec.decode(run.arguments)))
        except BaseException as error:
            return Reading("inconclusive", _outcomes.raised(error))
