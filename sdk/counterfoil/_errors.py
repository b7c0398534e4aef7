"""The errors that agent code can meet. Each has a stable `code`."""

from typing import Any, ClassVar


def _reduce(error: BaseException) -> tuple[Any, ...]:
    """Pickle an error without calling `__init__`, whose parameters may differ from its `args`."""
    return type(error).__new__, (type(error), *error.args), vars(error)


class Error(Exception):
    """The base of every Counterfoil error."""

    code: ClassVar[str] = "error"
    address: str | None = None
    """The address of the call that raised it, if a call did."""
    __reduce__ = _reduce


class DefinitionError(Error):
    """An agent, step or tool is declared in a way that cannot work."""

    code = "invalid_definition"


class MisplacedCall(Error):
    """A call was made where it cannot be recorded, and so did not run."""

    code = "misplaced_call"


class UnstorableValue(Error):
    """A value has no stored form, or is past a limit."""

    code = "unstorable_value"


class UnreadableValue(Error):
    """Stored bytes are malformed, or name a class that this code does not have."""

    code = "unreadable_value"


class ResultNotStored(BaseException):
    """The call did its work, but what it returned could only be described. It is not run again.

    It is not an `Exception`, so code that retries or falls back after any error does not take it
    for a failure. Catch it by name to go on without the result.
    """

    code: ClassVar[str] = "result_not_stored"
    address: str | None = None
    __reduce__ = _reduce


class FirstFormatResultNotStored(ResultNotStored, Error):
    """Also an `Exception`, since a task begun under format 1 may have caught it as one."""


class InvalidInput(Error):
    """Input does not fit a signature, or names an agent, a task or a person that is not there."""

    code = "invalid_input"


class NotExecuted(Error):
    """Raise this from a tool only when it is certain that nothing happened at the target.

    The agent receives it once no attempt had an effect and none is left to make.
    """

    code = "not_executed"
    type = ""
    """For the agent, the name of the last exception that the tool raised, such as `CardError`."""
    doubted = False
    """Set by `counterfoil.http` on its own error, if a later request of the tool may have acted."""

    def __init__(
        self, message: str = "", *, retryable: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.retry_after = retry_after


class Rejected(Error):
    """The call was not approved, and never ran."""

    code = "rejected"

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class ChangesRequested(Rejected):
    """An approver sent the call back. It never ran, and the agent may propose it again."""

    code = "changes_requested"

    @property
    def comment(self) -> str:
        return self.reason


class Unanswered(Error):
    """A question expired before anyone answered it."""

    code = "unanswered"


CHILD_ADDRESS_PREFIX = "0/0/0+child."
"""With a child's id appended, this is its address among the calls that led to a failure."""


class ChildFailed(Error):
    """A child task did not complete. `status` says how it ended."""

    code = "child_failed"
    others: tuple["ChildFailed", ...] = ()
    """The errors of the other children that the same join found failed."""

    def __init__(self, task: str, status: str, outcome: object = None) -> None:
        why = f"{outcome['type']}: {outcome['message']}" if isinstance(outcome, dict) else outcome
        super().__init__(f"Child task {task} is {status}{f'. {why}' if why else '.'}")
        self.task, self.status = task, status
        self.address = CHILD_ADDRESS_PREFIX + task


class KeyConflict(Error):
    """The business key belongs to a call whose result cannot stand in for this one."""

    code = "key_conflict"


class StepFailed(Error):
    """A step raised or timed out on its last attempt. `type` names the original exception."""

    code = "step_failed"

    def __init__(self, message: str, *, type: str = "") -> None:
        super().__init__(message)
        self.type = type


def recorded(code: str, message: str, kind: str) -> Error | ResultNotStored:
    """The error for a backend's answer. `kind` names an exception's class, where that matters."""
    if code == StepFailed.code:
        return StepFailed(message, type=kind)
    if code == NotExecuted.code:
        refusal = NotExecuted(message)
        refusal.type = kind
        return refusal
    if code == ResultNotStored.code:
        return (ResultNotStored if kind else FirstFormatResultNotStored)(message)
    known = ChangesRequested, InvalidInput, KeyConflict, Rejected, Unanswered, UnstorableValue
    by_code = {error.code: error for error in known}
    return by_code.get(code, Error)(message)  # A newer server may have other codes.


class Suspended(BaseException):
    """Unwinds an agent that must stop here. Catching it gains nothing: no later call starts."""


class Pending(Suspended):
    """A remote task must wait, and was entered with `wait=False`. Enter it again to go on."""

    __reduce__ = _reduce

    def __init__(self, task: str, waiting_for: str) -> None:
        super().__init__(f"Task {task} cannot go on yet ({waiting_for}). Enter it again later.")
        self.task, self.waiting_for = task, waiting_for


class TaskEnded(Error):
    """A remote task has ended, so the call did not run. `status` says how."""

    code = "task_ended"

    def __init__(self, task: str, status: str, detail: str | None = None) -> None:
        advice = detail or "Nothing more runs under its key. For new work, use a new key."
        super().__init__(f"Task {task} is {status}. {advice}")
        self.task, self.status = task, status


class Blocked(Error):
    """A remote task needs a person before it can go on."""

    code = "blocked"

    def __init__(self, task: str, detail: str) -> None:
        super().__init__(f"Task {task} is blocked. {detail}")
        self.task = task


class LeaseLost(Error):
    """Another process has taken the remote task over, so this one runs no more of it."""

    code = "lease_lost"


class Unreachable(Error):
    """The server did not answer, so the call did not run. Enter the task again to go on."""

    code = "unreachable"


class RequestRefused(Error):
    """The server turned a request down. `problem` is its stable code, as in the REST API."""

    code = "request_refused"

    def __init__(self, status: int, problem: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.problem = status, problem


_HANDLED = "_counterfoil_handled"


def mark_handled(error: BaseException | None) -> None:
    """Note that the agent made up for this error with an effect, such as paying another way."""
    if error is not None:
        vars(error)[_HANDLED] = True
    for inner in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
        mark_handled(inner)


def was_handled(error: BaseException | None) -> bool:
    return error is not None and _HANDLED in vars(error)
