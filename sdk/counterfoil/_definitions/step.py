"""Steps and model calls: safe to run again, so they are recorded once they have ended."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, cast

from counterfoil import codec
from counterfoil._definitions.base import Names, P, R, Recorded
from counterfoil._definitions.refusals import ErrorTests
from counterfoil._options import Duration, Retry
from counterfoil._results import outcomes, pricing, redaction
from counterfoil._results.pricing import Price, Usage
from counterfoil._runtime import calls
from counterfoil._runtime.context import Branch, Call, inside, place
from counterfoil.protocol import (
    Answer,
    Assignment,
    Described,
    Outcome,
    Report,
    Return,
    Returned,
    Run,
    StepCall,
)

reply_checks = ContextVar[tuple[Callable[[str, object], None], ...]]("reply_checks", default=())
"""Checks to run on each model reply: one for each agent that is now running as a function."""

Merge = Callable[[Any], Any]
result_watchers: list[Callable[[Branch, str, bytes], Merge | None]] = []
"""Each is told a step's address and stored result. If one returns a function, the step is run
again, unrecorded, and the code gets that function of the new result. A guard needs this for a step
that loads a conversation which the code has since added to."""


class Step(Recorded[P, R]):
    kind = "step"

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        branch, given = place.get(), (*self._bound_to, *args)
        if not isinstance(branch, Branch):  # A step is safe to repeat, so it may run unrecorded.
            return cast(R, self.function.function(*given, **kwargs))
        named = self.function.by_name(given, kwargs)
        # A step runs only here and has no hooks, so its instance need not be stored.
        live = {self.receiver: named.pop(self.receiver)} if self.receiver else {}
        arguments = calls.encode(self.title, named)
        address, is_model = branch.next_address(), isinstance(self, Model)
        request = StepCall(
            address,
            self.name,
            arguments,
            self.timeout,
            self.retry,
            is_model,
            self.secret,
            redaction.declared,
        )

        def perform(work: Assignment) -> Report:
            task = branch.execution.scheduler.backend.task
            outcome = self._run(task, cast(Run, work), lambda data: codec.decode(data) | live)
            return redaction.scrubbed(outcome, arguments, self.secret)

        def then(answer: Answer) -> Any:
            value = calls.value_of(branch, address, answer)
            self._remember(branch, address, value)
            for watch in result_watchers if isinstance(answer, Return) and not is_model else ():
                if merge := watch(branch, address, cast(Return, answer).value):
                    return self._run_again(branch, address, named | live, merge)
            return value

        return cast(R, calls.make(branch, self.title, request, perform, then, later=self.is_async))

    def _run_again(self, branch: Branch, address: str, named: dict[str, Any], merge: Merge) -> Any:
        scheduler = branch.execution.scheduler

        @contextlib.contextmanager
        def as_a_step() -> Iterator[None]:
            try:
                with inside(Call("step", self.name, scheduler.backend.task, address, 1)):
                    yield
            except Exception as error:
                why = f"It loads a conversation, and now raised {type(error).__name__}."
                scheduler.cannot_read(address, f"{why} Resume the task once it works again.")

        async def run_async() -> Any:
            with as_a_step():
                return merge(await self.function(named))

        if self.is_async:
            return calls.Deferred(run_async())
        with as_a_step():
            return merge(self.function(named))

    def _raised(self, error: BaseException) -> Outcome:
        raised, kind = outcomes.raised(error), self._refusals.kind_of(error)
        return replace(raised, permanent=kind == "final") if kind else raised

    def _remember(self, branch: Branch, address: str, value: object) -> None:
        branch.step = address


class Model(Step[P, R]):
    """A step that calls a model. It counts tokens, and runs the agent's turn checks."""

    def __init__(
        self,
        function: Callable[P, R],
        name: str | None,
        timeout: Duration,
        secret: Names,
        retry: Retry | int,
        refusals: ErrorTests,
        retryable: ErrorTests,
        price: Price | None,
        usage: Callable[[Any], Usage] | None,
    ) -> None:
        super().__init__(function, name, timeout, secret, retry, refusals, retryable)
        pricing.check_options(self.title, price, usage)
        self._price, self._usage = price, usage

    def _returned(self, value: object) -> Outcome:
        outcome = super()._returned(value)
        if not isinstance(outcome, Returned | Described):
            return outcome
        return replace(outcome, spent=pricing.spent(self.title, value, self._price, self._usage))

    def _remember(self, branch: Branch, address: str, value: object) -> None:
        branch.reply = address
        for check in reply_checks.get():
            check(address, value)
        branch.execution.after_reply(address, value)
