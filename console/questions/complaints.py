"""A question that is asked again: the answer that the agent could not use, and what was wrong."""

import re
from dataclasses import dataclass
from typing import Any

from console.http.pages.schema_forms.fields import ABSENT
from counterfoil import codec
from ledger.access.actors import Actor
from ledger.errors import Refusal
from ledger.models import Question, Task
from ledger.viewing import timeline

# How `cf.ask` words a complaint: this, and then "path.to.field: message" for each fault.
_OPENING = "The form cannot take this: "
_NEXT_FAULT = re.compile(r"; (?=(?:the value|[^\s:;]+): )")
_PYDANTIC_WORDS = {
    r"^(Value error|Assertion failed), ": "",
    r"\nassert .*": "",  # pytest adds this to a failed assertion.
    r"^(Decimal input|Input|String|Value) should": "This should",
    r"^Field required": "Fill this in",
}


@dataclass(frozen=True)
class Complaint:
    path: list[str]
    message: str

    def __str__(self) -> str:
        names = (
            str(int(key) + 1) if key.isdecimal() else key.replace("_", " ") for key in self.path
        )
        return f"{' '.join(names).capitalize()}: {self.message}" if self.path else self.message


def parse(recorded: str) -> list[Complaint]:
    """Text in another form, as a remote agent may send, is one complaint about the whole answer."""
    if not recorded.startswith(_OPENING):
        return [Complaint([], recorded)]
    found = []
    for fault in _NEXT_FAULT.split(recorded.removeprefix(_OPENING).removesuffix(".")):
        where, _, message = fault.partition(": ")
        for pattern, words in _PYDANTIC_WORDS.items():
            message = re.sub(pattern, words, message, flags=re.DOTALL)
        message = message.strip() or "The agent cannot use this"
        sentence = message[0].upper() + message[1:] + "." * (message[-1] not in ".!?")
        found.append(Complaint([] if where == "the value" else where.split("."), sentence))
    return found


def of(actor: Actor, task: Task, question: Question) -> list[Complaint]:
    """Return none if the actor may not read them, or they were erased."""
    recorded = _read(actor, task, question.complaint)
    return [] if recorded is ABSENT else parse(str(recorded))


def earlier_answer(actor: Actor, task: Task, question: Question) -> Any:
    """Return the answer that the complaint is about, or `ABSENT`.

    It is that of the question before this one in the same branch. Other branches may be asking the
    same words at the same time.
    """
    if not question.complaint:
        return ABSENT
    branch = question.address.rpartition("/")[0]
    earlier = Question.objects.filter(task=task.id, seq__lt=question.seq, status="answered")
    last = earlier.filter(address__regex=rf"^{re.escape(branch)}/[^/]+$").order_by("seq").last()
    if last is None or _read(actor, task, last.arguments) != _read(actor, task, question.arguments):
        return ABSENT
    answer = _read(actor, task, last.answer)
    return answer if answer is ABSENT else answer["value"]


def _read(actor: Actor, task: Task, commitment: str | None) -> Any:
    try:
        return codec.decode(timeline.part(actor, task, commitment)) if commitment else ABSENT
    except Refusal:
        return ABSENT
