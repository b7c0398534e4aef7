"""What an agent asks of people, and what it tells them about its case."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from counterfoil import _options
from counterfoil._definitions import validated
from counterfoil._errors import DefinitionError, InvalidInput
from counterfoil._options import Duration
from counterfoil._runtime import calls, loop
from counterfoil._runtime.context import current_branch
from counterfoil._signatures import schemas


@dataclass(frozen=True)
class Answer:
    """`by` is the name of the account that answered."""

    value: Any
    by: str
    at: datetime


def ask(
    question: str,
    schema: Any = str,
    *,
    to: str | Iterable[str] = (),
    expires: Duration | None = None,
    escalate_after: Duration | None = None,
    escalate_to: str | Iterable[str] = (),
) -> Any:
    """Put a form to people, and return their `Answer`. In async code, await it.

    `schema` is a type or a JSON Schema. `to` names groups or accounts; with none, any approver may
    answer. Raises `Unanswered` once it `expires`.
    """
    if not (isinstance(question, str) and question.strip()):
        raise DefinitionError(f"cf.ask() needs a question, not {question!r}.")
    if (escalate_after is None) == bool(later := _names(escalate_to)):
        raise DefinitionError("cf.ask() needs both escalate_after and escalate_to, or neither.")
    form = schemas.Form(schema)
    options = {
        "schema": form.schema,
        "to": _names(to),
        "expires": _seconds("expires", expires),
        "escalate_after": _seconds("escalate_after", escalate_after),
        "escalate_to": later,
    }

    def put(complaint: Any) -> Any:
        """An answer that the type's own validators refuse is asked for again, with their words."""
        given = options | {"complaint": complaint and str(complaint)}
        return calls.operate("ask", {"question": question}, given, waits=True, then=read)

    def read(given: dict[str, Any]) -> Answer | InvalidInput:
        branch, typed = current_branch("cf.ask"), given["value"]
        # A refusal is recorded too, since a validator might accept the same answer on a later day.
        outcome = validated.once(branch, typed, lambda _: attempt(typed), form.is_repeatable)
        if "complaint" in outcome:
            return InvalidInput(outcome["complaint"])
        return Answer(outcome["value"], given["by"], given["at"])

    def attempt(typed: object) -> dict[str, Any]:
        try:
            return {"value": form.read(typed)}
        except InvalidInput as complaint:
            return {"complaint": str(complaint)}

    async def until_it_fits() -> Answer:
        answer = None
        while not isinstance(answer, Answer):
            answer = await put(answer)
        return answer

    if loop.running():
        return calls.Awaited(current_branch("cf.ask").execution, "cf.ask", until_it_fits())
    answer = None
    while not isinstance(answer, Answer):
        answer = put(answer)
    return answer


def case(
    *,
    key: str | None = None,
    title: str | None = None,
    stage: str | None = None,
    due: Duration | None = None,
    labels: str | Iterable[str] | None = None,
    subjects: str | Iterable[str] | None = None,
) -> None:
    """Describe this task to people. What is not given stays; `labels` replace, `subjects` add.

    `due` is how long the task may stay in this `stage` before it is flagged as overdue.
    """
    changes = {
        "key": key,
        "title": title,
        "stage": stage,
        "due": _seconds("due", due),
        "labels": None if labels is None else _names(labels),
        "subjects": None if subjects is None else _names(subjects),
    }
    calls.operate("case", {}, {k: v for k, v in changes.items() if v is not None}, side="case")


def _names(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _seconds(option: str, duration: Duration | None) -> float | None:
    return None if duration is None else _options.seconds(option, duration)
