"""A tool: a function with a side effect, and what its author says about making it safe."""

import functools
import inspect
import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict
from types import MethodType
from typing import Any, cast

from counterfoil import codec
from counterfoil._definitions import transactions, validated
from counterfoil._definitions.base import (
    Hook,
    Names,
    P,
    R,
    Recorded,
    plain_function,
    run_check,
    running,
)
from counterfoil._definitions.business_key import BusinessKey
from counterfoil._definitions.refusals import ErrorTests
from counterfoil._errors import (
    DefinitionError,
    Error,
    InvalidInput,
    NotExecuted,
    ResultNotStored,
    UnstorableValue,
)
from counterfoil._options import Approval, Duration, Rate, Retry, optional_seconds, seconds
from counterfoil._results import outcomes, redaction
from counterfoil._runtime import background, calls, lifecycle
from counterfoil._runtime.context import Branch, Call, LastCall, current_branch, inside
from counterfoil._runtime.loop import complete, serving
from counterfoil._signatures import methods
from counterfoil._signatures.arguments import NamedCall
from counterfoil._source import call_sites, origins
from counterfoil.codec import library, tree
from counterfoil.protocol import (
    Answer,
    ApprovalGate,
    Assignment,
    Backend,
    NotSent,
    Outcome,
    Prepare,
    Prepared,
    ReadBack,
    ReadbackResult,
    Report,
    Run,
    ToolCall,
    Verified,
    Verify,
)

log = logging.getLogger("counterfoil")

IDEMPOTENT_BY_DEFAULT_FOR = 12 * 3600.0
LONGEST_SUMMARY = 200
NO_COMPENSATION = "The code no longer has a compensation for this tool."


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
        refusals: ErrorTests,
        retryable: ErrorTests,
        rate: Rate | None,
        secret: Names,
        declare: Callable[..., Any],
    ) -> None:
        super().__init__(function, name, timeout, secret, retry, refusals, retryable)
        self._refusals.require_evidence()
        self._declare = declare  # `cf.tool`, which makes a tool of a plain compensation.
        self.settle = seconds(f"{self.title}: settle", settle, allow_zero=True)
        if isinstance(idempotent, bool):
            self.idempotent_for = IDEMPOTENT_BY_DEFAULT_FOR if idempotent else None
        else:
            self.idempotent_for = seconds(f"{self.title}: idempotent", idempotent)
        if self.idempotent_for is not None and self.idempotent_for <= self.timeout:
            raise DefinitionError(
                f"{self.title}: idempotent takes True, or how long the target remembers a key, "
                f"which must be longer than the timeout ({self.timeout:g} s)."
            )
        self._key = None
        if key is not None:
            self._key = BusinessKey(self.name, self.function, key, self.receiver)
            if shown := self.secret & set(self._key.names):
                raise DefinitionError(
                    f"{self.title}: people see its key, so {min(shown)} cannot be in it."
                )
            origins.keyed_tools |= {self.name}
        if key_lifetime is not None and key is None:
            raise DefinitionError(f"{self.title} has a key_lifetime but no key. Add key=.")
        self.key_lifetime = optional_seconds(f"{self.title}: key_lifetime", key_lifetime)
        if not isinstance(approval, Approval | None):
            raise DefinitionError(f"{self.title}: approval takes cf.Approval(), not {approval!r}.")
        self.approval = approval
        when = approval.when if approval else None
        if any(inspect.iscoroutinefunction(methods.unwrapped(test)) for test in (when, key)):
            raise DefinitionError(f"{self.title}: its key and its approval test cannot be async.")
        self._when = self._hook("approval test", when) if when else None
        if not isinstance(rate, Rate | None):
            raise DefinitionError(f"{self.title}: rate takes cf.Rate(calls, per), not {rate!r}.")
        self.rate = rate
        self.compensation: Tool[..., Any] | None = None
        self._undo: NamedCall | None = None
        self._hooks: dict[str, NamedCall] = {}

    def document(self) -> dict[str, Any]:
        asks = self.approval
        behaviour = {
            "timeout": self.timeout,
            "settle": self.settle,
            "attempts": self.retry.attempts,
            "idempotent_for": self.idempotent_for,
            "keyed": self._key is not None,
            "approval": asks and {"quorum": asks.quorum, "always": asks.when is None},
            "rate": self.rate and asdict(self.rate),
            "hooks": sorted(self._hooks),
            "compensation": self.compensation and self.compensation.name,
        }
        return super().document() | {"behaviour": behaviour}

    def _hook(self, role: str, function: Callable[..., Any], *given: str) -> NamedCall:
        owner = f"The {role} of tool {self.name}"
        plain_function(methods.unwrapped(function), owner)
        hook = methods.Hook(function, self.receiver)
        if "self" in hook.required and "self" not in self.function.names:
            raise DefinitionError(
                f"{owner} takes self, but the tool is not called on an instance. Make them both "
                "methods, or make the hook a classmethod or a staticmethod."
            )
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
        if "result" in self.function.names and "result" in methods.Hook(function).names:
            raise DefinitionError(f"{self.title} has an argument named result. Rename it.")
        return self._register("verify", function, "result")

    def check_edit(self, function: Hook) -> Hook:
        """Register a check of the arguments that an approver's edit would give.

        It may also take `before`, the state that the before hook read for them. It returns True,
        or a sentence that tells the approver what is wrong.
        """
        if "before" in self.function.names and "before" in methods.Hook(function).names:
            raise DefinitionError(f"{self.title} has an argument named before. Rename it.")
        return self._register("check_edit", function, "before")

    def compensate(self, undo: Callable[..., Any]) -> "Tool[..., Any]":
        """Register the tool that undoes this one. It takes this one's arguments, or `result`."""
        if self.compensation:
            raise DefinitionError(f"{self.title} already has a compensation. Keep one.")
        secret = self.secret | {"result"} if self.secret else self.secret  # It may echo one.
        if isinstance(inner := methods.unwrapped(undo), Tool):
            other = inner
        else:
            other = self._declare(secret=secret & {*methods.Hook(undo).names})(undo)
        function: Any = other.function.function
        if other._bound_to:
            function = MethodType(function, *other._bound_to)
        elif other.takes_class:
            function = classmethod(function)
        self._undo = self._hook("compensation", function, "result")
        if shown := (secret & set(other.function.names)) - other.secret:
            raise DefinitionError(f"{other.title} takes {min(shown)}. Mark it secret there too.")
        self.compensation = other
        return other

    def undo(self, backend: Backend, effect: Verify) -> str | None:
        """Call the compensation for one effect. Return why it failed, if it did."""
        if not (self.compensation and self._undo):
            return NO_COMPENSATION
        try:
            execution = lifecycle.start(backend)
            branch = Branch(execution, f"undo-{effect.key}", undoes=effect.key)
            branch.any_thread = serving.get() is not None
            named = self._with_result(effect)
            with inside(branch):
                value = self._undo.call(self.compensation, named)
                if branch.any_thread:
                    complete(value)
                elif isinstance(value, calls.Awaited):
                    lifecycle.run(execution, value)
        except ResultNotStored:
            return None
        except Exception as error:
            return f"{self.compensation.title} did not undo it. {type(error).__name__}: {error}"
        return None

    def _with_result(self, effect: Verify) -> dict[str, Any]:
        result = codec.decode(effect.result)
        result = self.schema.read_result(result) if effect.typed_by_person else result
        return {"result": result, **self._read(effect.arguments)}

    def _store(self, named: Mapping[str, Any]) -> bytes:
        if self.receiver:
            try:
                named = {**named, self.receiver: methods.store(named[self.receiver])}
            except UnstorableValue as error:
                raise UnstorableValue(f"{self.title} did not run. {error}") from None
        return calls.encode(self.title, named)

    def _read(self, arguments: bytes) -> dict[str, Any]:
        named: dict[str, Any] = codec.decode(arguments)
        if self.receiver:
            named[self.receiver] = methods.restore(named[self.receiver])
        return named

    def _register(self, role: str, function: Hook, *given: str) -> Hook:
        if role in self._hooks:
            raise DefinitionError(f"{self.title} already has a {role} hook. Keep one.")
        self._hooks[role] = self._hook(f"{role} hook", function, *given)
        return function

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        branch = current_branch(self.title)
        transactions.refuse_if_open(self, branch.execution.scheduler.backend)
        # An approver must see every value that will be used.
        named = self.function.by_name((*self._bound_to, *args), kwargs, defaults=True)
        arguments = self._store(named)
        key = self._key(named) if self._key else None
        declared = (
            ApprovalGate(self.approval.quorum, self.approval.expires) if self.approval else None
        )
        request = ToolCall(
            address=branch.next_address(),
            name=self.name,
            arguments=arguments,
            timeout=self.timeout,
            retry=self.retry,
            secret=self.secret | _holding_secrets(named, arguments),
            version=self.version,
            settle=self.settle,
            idempotent_for=self.idempotent_for,
            key=key,
            key_lifetime=self.key_lifetime,
            gate=declared if self._needs_approval(named) else None,
            declared=declared,
            hooks=frozenset(self._hooks) | ({"compensate"} if self.compensation else set()),
            note=branch.note,
            cause=branch.reply or branch.step,
            rate=self.rate,
            undoes=branch.undoes,
            document=self.document,
            site=call_sites.of_caller(),
            origin=self.origin,
            keyed_tools=origins.keyed_tools if self._key else None,
        )
        branch.note = None

        def then(answer: Answer) -> Any:
            sent = calls.read(branch, request.address, answer.edited) if answer.edited else named
            sent = {name: value for name, value in sent.items() if name != self.receiver}
            current_branch(self.title).last_call = LastCall(self.name, sent, bool(answer.edited))
            return calls.value_of(branch, request.address, answer, self._read_typed_result)

        perform = functools.partial(self.perform, branch.execution.scheduler.backend.task)
        return cast(R, calls.make(branch, self.title, request, perform, then, later=self.is_async))

    def _read_typed_result(self, plain: object) -> Any:
        def validate(slot: validated.Slot) -> dict[str, Any]:
            return {"value": self.schema.read_result(plain, was_accepted=slot.is_past)}

        branch = current_branch(self.title)
        return validated.once(branch, plain, validate, self.schema.result_is_repeatable)["value"]

    def _needs_approval(self, named: Mapping[str, Any]) -> bool:
        try:
            answer = self._when(named) if self._when else True
            return answer is None or bool(answer)  # None is a forgotten `return`.
        except Exception:
            return True  # A test that cannot be evaluated never waives approval.

    def perform(self, task: str, work: Assignment) -> Report:
        return redaction.scrubbed(self._do(task, work), work.arguments, self.secret)

    def _do(self, task: str, work: Assignment) -> Report:
        if isinstance(work, Run):
            attempt = functools.partial(self._run, task, work, self._read)
            return background.run(attempt, self.title, self.__module__, self.timeout)
        if isinstance(work, ReadBack):
            return self._read_back(task, work)
        try:
            with running(Call("hook", self.name, task, work.key, 1)):
                return self._prepare(work) if isinstance(work, Prepare) else self._verify(work)
        except BaseException as error:
            return outcomes.raised(error)

    def _raised(self, error: BaseException) -> Outcome:
        if isinstance(error, NotExecuted) and not error.doubted:
            return NotSent(outcomes.raised(error), bool(getattr(error, "retryable", False)))
        if kind := self._refusals.kind_of(error):
            background.note_refusal(error)
            return NotSent(outcomes.raised(error), retryable=kind == "retryable")
        return outcomes.raised(error)

    def _prepare(self, work: Prepare) -> Report:
        arguments, named = work.arguments, self._read(work.arguments)
        try:
            if work.changes:
                stored = codec.decode(arguments)
                stored |= self.schema.read_changes(codec.decode(work.changes), stored)
                arguments = calls.encode(self.title, stored)
                named = self._read(arguments)
            key = self._key(named) if self._key else None
        except Error as error:
            return NotSent(outcomes.raised(error), retryable=False)
        look = self._hooks.get("before")
        before = codec.encode(complete(look(self._read(arguments)))) if look else None
        if work.changes and (fault := self._fault_in_edit(arguments, before)):
            return NotSent(outcomes.raised(InvalidInput(fault)), retryable=False)
        return Prepared(arguments, key, before, self._summary(named, arguments))

    def _fault_in_edit(self, arguments: bytes, before: bytes | None) -> str | None:
        if (hook := self._hooks.get("check_edit")) is None:
            return None

        def check(named: dict[str, Any]) -> object:
            answer = complete(hook(named))
            if isinstance(answer, str):
                raise AssertionError(answer)
            return answer

        state = None if before is None else codec.decode(before)
        return run_check(check, {"before": state, **self._read(arguments)})

    def _summary(self, named: Mapping[str, Any], arguments: bytes) -> str | None:
        """Run the describe hook. If it fails the call goes on, as approvers see the arguments."""
        try:
            hook = self._hooks.get("describe")
            answer = complete(hook(named)) if hook else None
            text = "" if answer is None else redaction.scrubbed(str(answer), arguments, self.secret)
        except Exception as error:
            kind = type(error).__name__
            log.warning("A describe hook raised %s, so its call has no summary.", kind)
            return None
        return codec.shorten(" ".join(text.split()), LONGEST_SUMMARY)

    def _verify(self, work: Verify) -> Verified:
        if (hook := self._hooks.get("verify")) is None:
            return Verified("It could not be checked: the code no longer has a verify hook.")
        return Verified(run_check(hook, self._with_result(work)))

    def _read_back(self, task: str, run: ReadBack) -> ReadbackResult:
        if (hook := self._hooks.get("readback")) is None:
            return outcomes.reading(outcomes.Inconclusive("This code has no readback for it."))
        try:
            with running(Call("readback", self.name, task, run.key, run.attempt)):
                return outcomes.reading(complete(hook(self._read(run.arguments))))
        except BaseException as error:
            return ReadbackResult("inconclusive", outcomes.raised(error))


def _holding_secrets(named: Mapping[str, Any], arguments: bytes) -> set[str]:
    """The arguments that are a `SecretStr`, so that a result which repeats one is withheld too."""
    if tree.SECRET_TAG not in arguments:
        return set()
    return {name for name, value in named.items() if library.is_secret(value)}
