"""A tool: a function with a side effect, and what its author says about making it safe."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from counterfoil import _codec, _hooks, _outcomes
from counterfoil._arguments import NamedCall, by_name
from counterfoil._business_key import BusinessKey
from counterfoil._context import Call, LastCall, current_branch, inside
from counterfoil._definitions import P, R, Recorded, plain_function
from counterfoil._errors import DefinitionError, Error
from counterfoil._options import Approval, Duration, Retry, as_retry, seconds
from counterfoil._protocol import (
    Gate,
    NotSent,
    Prepare,
    Prepared,
    Reading,
    Report,
    Run,
    ToolCall,
    Verified,
    Verify,
    Work,
)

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
        self._hooks: dict[str, NamedCall] = {}

    def _hook(self, role: str, function: Callable[..., Any], *given: str) -> NamedCall:
        owner = f"The {role} of tool {self.name}"
        hook = plain_function(function, owner)
        self.function.must_supply([name for name in hook.required if name not in given], owner)
        return hook

    def readback(self, function: Hook) -> Hook:
        """Register how to ask the target whether a call in doubt had its effect."""
        return self._register("readback", function)

    def before(self, function: Hook) -> Hook:
        """Register how to read the state that approvers see. A change voids their approval."""
        return self._register("before", function)

    def describe(self, function: Hook) -> Hook:
        """Register how to sum a call up in one line, for the inbox."""
        return self._register("describe", function)

    def verify(self, function: Hook) -> Hook:
        """Register a check of the world after a success. It may take `result`, and returns True."""
        if "result" in self.function.names and "result" in NamedCall(function).names:
            raise DefinitionError(f"{self.title} has an argument named result. Rename it.")
        return self._register("verify", function, "result")

    def _register(self, role: str, function: Hook, *given: str) -> Hook:
        if role in self._hooks:
            raise DefinitionError(f"{self.title} already has a {role} hook. Keep one.")
        self._hooks[role] = self._hook(f"{role} hook", function, *given)
        return function

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        branch = current_branch(self.title)
        bound = self.function.signature.bind(*args, **kwargs)
        bound.apply_defaults()  # An approver must see every value that will be used.
        named = by_name(bound)
        arguments = self._encode(named)
        key = self._key(named) if self._key else None
        declared = Gate(self.approval.quorum, self.approval.expires) if self.approval else None
        request = ToolCall(
            address=branch.next_address(),
            name=self.name,
            arguments=arguments,
            timeout=self.timeout,
            retry=self.retry,
            version=self.version,
            settle=self.settle,
            idempotent_for=self.idempotent_for,
            has_readback="readback" in self._hooks,
            key=key,
            key_lifetime=self.key_lifetime,
            gate=declared if self._needs_approval(named) else None,
            declared=declared,
            hooks=frozenset(self._hooks),
            note=branch.note,
        )
        branch.note = None
        answer = self._settle(branch.backend, request)
        sent = (
            self._read(branch.backend, request.address, answer.edited) if answer.edited else named
        )
        branch.last_call = LastCall(self.name, sent, edited=bool(answer.edited))
        return self._deliver(branch.backend, request.address, answer)

    def _needs_approval(self, named: Mapping[str, Any]) -> bool:
        try:
            return self._when is None or bool(self._when(named))
        except Exception:
            return True  # A test that cannot be evaluated never waives approval.

    def _work(self, task: str, work: Work) -> Report:
        if isinstance(work, Run):
            return self._run(task, work)
        try:
            with inside(Call("hook", self.name, task, work.key, 1)):
                return self._prepare(work) if isinstance(work, Prepare) else self._verify(work)
        except BaseException as error:
            return _outcomes.raised(error)

    def _prepare(self, work: Prepare) -> Report:
        arguments, named = work.arguments, _codec.decode(work.arguments)
        try:
            if work.changes:
                named |= self.schema.read_changes(_codec.decode(work.changes))
                arguments = self._encode(named)
            key = self._key(named) if self._key else None
        except Error as error:
            return NotSent(_outcomes.raised(error), retryable=False)
        look = self._hooks.get("before")
        before = _codec.encode(look(_codec.decode(arguments))) if look else None
        return Prepared(arguments, key, before, _hooks.summary(self._hooks.get("describe"), named))

    def _verify(self, work: Verify) -> Verified:
        result = self._result(work.result, work.typed_by_person)
        named = {"result": result, **_codec.decode(work.arguments)}
        return Verified(_hooks.finding(self._hooks.get("verify"), named))

    def read_back(self, task: str, run: Run) -> Reading:
        if (hook := self._hooks.get("readback")) is None:
            return _outcomes.reading(_outcomes.Inconclusive("This code has no readback for it."))
        try:
            with inside(Call("readback", self.name, task, run.key, run.attempt)):
                return _outcomes.reading(hook(_codec.decode(run.arguments)))
        except BaseException as error:
            return Reading("inconclusive", _outcomes.raised(error))
