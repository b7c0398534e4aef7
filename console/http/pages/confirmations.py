"""The message that confirms a form, with the case that it was about and what was decided.

A message waits for the next page in the session, which the database holds in clear. A case's title
and an answer are payloads, so the message only points to them. The page that shows it reads them.
"""

import re
from dataclasses import dataclass
from typing import Literal
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest

from console.http.pages import values
from ledger.access.actors import Actor
from ledger.models import Intent
from ledger.viewing import descriptions

Quoted = tuple[Literal["answer", "summary", "arguments"], str | None]
"""The name and the commitment of a task's payload."""

_LABELS = {"answer": "Your answer", "summary": "The call", "arguments": "The call"}
_POINTER = re.compile(r"(?P<task>[0-9a-f-]{36})(?: (?P<name>\w+) (?P<commitment>\S+))?")


@dataclass(frozen=True)
class Confirmation:
    message: str
    case: str = ""
    label: str = ""
    value: values.Value | None = None


def quote_call(call: Intent) -> Quoted:
    return ("summary", call.summary) if call.summary else ("arguments", call.arguments)


def add(request: HttpRequest, message: str, task: UUID | None, quoted: Quoted | None) -> None:
    pointer = [task, *(quoted if quoted and quoted[1] else ())] if task else []
    messages.success(request, message, extra_tags=" ".join(map(str, pointer)))


def take(request: HttpRequest, actor: Actor) -> list[Confirmation]:
    """Return the waiting messages, which uses them up. Payloads that are withheld are left out."""
    waiting = messages.get_messages(request)
    return [_read(actor, str(message), message.extra_tags or "") for message in waiting]


def _read(actor: Actor, message: str, pointer: str) -> Confirmation:
    if not (found := _POINTER.fullmatch(pointer)):
        return Confirmation(message)
    task, name = UUID(found["task"]), found["name"]
    case = descriptions.cases_of(actor, [task]).get(task)
    title = (case and case.name) or ""
    value = values.load(actor, task, **{name: found["commitment"]})[name] if name else None
    if value is None or value.part.state != "shown":
        return Confirmation(message, title)
    return Confirmation(message, title, _LABELS[name], value)
