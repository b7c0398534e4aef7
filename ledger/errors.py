"""Why an action was refused. Pages, routes and commands each translate these in one place."""

from typing import ClassVar

from counterfoil.supervision.errors import StartupError as StartupError

CHECK_ADVICE = "An admin can check the ledger under Audit, Integrity and exports."


class Refusal(Exception):
    """Nothing was changed. `code` is stable; the message names the cause and the next move."""

    status: ClassVar[int]

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Invalid(Refusal):
    status = 400


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


def not_found(kind: str, name: object) -> NotFound:
    """One answer for what does not exist and for what this account may not see."""
    return NotFound("not_found", f"There is no {kind} {name} that this account can see.")
