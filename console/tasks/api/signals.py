"""Reaching a task from outside."""

from typing import Any
from uuid import UUID

from django.http import HttpRequest
from pydantic import Field

from console.http.api.inputs import Body, Words
from console.http.api.outputs import Created, Output
from console.tasks.api.shapes import TaskDetail, detail
from console.tasks.api.starting import Idempotency, NewTask, location
from ledger.access.actors import Actor
from workers import actions


class NewSignal(Body):
    name: str
    """As the agent gives it to `cf.wait_for_signal`."""
    value: Any = None


class Interruption(Body):
    message: Words


class KeyedSignal(NewTask, NewSignal):
    """All but `agent`, `key`, `name` and `value` is used only if a task has to be started."""

    key: str = Field(min_length=1)
    """What the task is known by."""


class SignalReceipt(Output):
    task: UUID
    started: bool
    """Whether this very request started it."""


def signal_task(actor: Actor, id: UUID, headers: Idempotency, body: NewSignal) -> TaskDetail:
    """Send a task a signal

    It is kept until the agent waits for it, and is read once.
    """
    actions.signal(actor, id, body.name, body.value, headers.key)
    return detail(actor, id)


def interrupt_task(actor: Actor, id: UUID, headers: Idempotency, body: Interruption) -> TaskDetail:
    """Leave the agent a message, which it gets from its next `cf.interrupts()`"""
    actions.interrupt(actor, id, body.message, headers.key)
    return detail(actor, id)


def signal_or_start(
    request: HttpRequest, actor: Actor, headers: Idempotency, body: KeyedSignal
) -> Created[SignalReceipt] | SignalReceipt:
    """Signal the unfinished task that has a key, or start it with the signal waiting

    A repeat with the same Idempotency-Key sends nothing, and names the task that was reached.
    """
    id, started = actions.deliver(
        actor,
        body.agent,
        body.key,
        body.name,
        body.value,
        headers.key,
        input=body.input,
        on_behalf_of=body.on_behalf_of,
        case=body.case(),
    )
    receipt = SignalReceipt(task=id, started=started)
    return Created(receipt, location(request, id)) if started else receipt
