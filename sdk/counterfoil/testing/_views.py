"""What a test sees of the ledger, and the errors that it can meet."""

from dataclasses import dataclass
from typing import Any

from counterfoil._errors import Error


class Unavailable(Error):
    """No bench can run here."""

    code = "bench_unavailable"


class Refused(Error):
    """The server refused what the test did, as it would a person. `problem` is its code."""

    code = "refused"

    def __init__(self, problem: str, message: str) -> None:
        super().__init__(message)
        self.problem = problem


@dataclass(frozen=True)
class Request:
    """A pending approval. `groups` may decide it now; with none, any approver may."""

    id: str
    tool: str
    arguments: dict[str, Any]
    summary: str | None
    groups: tuple[str, ...]


@dataclass(frozen=True)
class Question:
    """An open `cf.ask`. `groups` may answer it now; with none, any approver may."""

    id: str
    text: str
    schema: dict[str, Any]
    complaint: str | None
    groups: tuple[str, ...]


@dataclass(frozen=True)
class Case:
    key: str | None
    title: str | None
    stage: str | None
    labels: tuple[str, ...]
    subjects: tuple[str, ...]
