"""What an agent asks of people, and what it tells them about its case."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from counterfoil._definitions import validated
from counterfoil._errors import DefinitionError, InvalidInput
from counterfoil._options import Duration, as_list, optional_seconds
from counterfoil._runtime import calls, loop
from counterfoil._runtime.context import current_branch
from counterfoil._signatures import schemas


@dataclass(frozen=True)
class Answer:
    """A person's answer to `cf.ask`. `by` is the name of their account."""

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
    if (escalate_after is None) == bool(later := as_list(escalate_to)):
        raise DefinitionError("cf.ask() needs both escalate_after and escalate_to, or neither.")
    form = schemas.AnswerSchema(schema)
    options = {
        "schema": form.schema,
        "to": as_list(to),
        "expires": optional_seconds("expires", expires),
        "escalate_after": optional_seconds("escalate_after", escalate_after),
        "escalate_to": later,
    }

    def put_question(complaint: Any) -> Any:
        """Ask, showing why the type's validators refused the last answer, if they did."""
        given = options | {"complaint": complaint and str(complaint)}
        return calls.operate("ask", {"question": question}, given, waits=True, then=read)

    def read(given: dict[str, Any]) -> Answer | InvalidInput:
        branch, typed = current_branch("cf.ask"), given["value"]
        # A refusal is recorded too, since a validator might accept the same answer on a later day.
        outcome = validated.once(branch, typed, lambda _: validate(typed), form.is_repeatable)
        if "complaint" in outcome:
            return InvalidInput(outcome["complaint"])
        return Answer(outcome["value"], given["by"], given["at"])

    def validate(typed: object) -> dict[str, Any]:
        try:
            return {"value": form.read(typed)}
        except InvalidInput as complaint:
            return {"complaint": str(complaint)}

    async def ask_until_valid() -> Answer:
        answer = None
        while not isinstance(answer, Answer):
            answer = await put_question(answer)
        return answer

    if loop.running():
        return calls.Awaited(current_branch("cf.ask").execution, "cf.ask", ask_until_valid())
    answer = None
    while not isinstance(answer, Answer):
        answer = put_question(answer)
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
    """Describe this task to people. Omitted fields stay, `labels` replace and `subjects` add.

    `due` is how long the task may stay in this `stage` before it is flagged as overdue.
    """
    changes = {
        "key": key,
        "title": title,
        "stage": stage,
        "due": optional_seconds("due", due),
        "labels": None if labels is None else as_list(labels),
        "subjects": None if subjects is None else as_list(subjects),
    }
    calls.operate("case", {}, {k: v for k, v in changes.items() if v is not None}, side="case")
