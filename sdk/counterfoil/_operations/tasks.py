"""How tasks communicate with each other: signals, children and topics."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from counterfoil import _options, codec
from counterfoil._definitions.agent import Agent
from counterfoil._definitions.base import checked_name
from counterfoil._errors import ChildFailed, DefinitionError
from counterfoil._options import Duration
from counterfoil._runtime import calls
from counterfoil._runtime.context import current_branch


@dataclass(frozen=True)
class Signal:
    """A signal that was received. `sender` is an account's name, or `task:` and a task's id."""

    name: str
    value: Any
    sender: str
    at: datetime


@dataclass(frozen=True)
class Child:
    id: str


def task_id() -> str:
    """This task's id, which others need in order to signal it."""
    return current_branch("cf.task_id").execution.scheduler.backend.task


def wait_for_signal(name: str, *, timeout: Duration | None = None) -> Any:
    """The oldest unread `Signal` of that name, or None after `timeout`. In async code, await it."""
    seconds = None if timeout is None else _options.seconds("timeout", timeout, allow_zero=True)
    return calls.operate(
        "wait_for_signal",
        {"name": checked_name(name, "a signal")},
        {"seconds": seconds},
        waits=True,
        then=lambda taken: Signal(**taken[0]) if taken else None,
    )


def interrupts() -> list[Signal]:
    """What operators have said since this was last called. Call it once in each turn."""
    return [Signal(**taken) for taken in calls.operate("interrupts", {})]


def signal(task: Child | UUID | str, name: str, value: Any = None) -> bool:
    """Send a signal, once. False if that task has already ended."""
    arguments = {"task": _id(task), "name": checked_name(name, "a signal")}
    return bool(calls.operate("signal", {**arguments, "value": value}))


def spawn(agent: Agent[..., Any] | str, /, **input: Any) -> Child:
    """Start a child task, once. It shares this task's budget, and its cancellation or kill."""
    agent = getattr(agent, "__func__", agent)  # A classmethod, since Python 3.13.
    name = agent.name_for_task() if isinstance(agent, Agent) else checked_name(agent, "an agent")
    return Child(calls.operate("spawn", {"agent": name, "input": input}))


def join(children: Child | Iterable[Child], *, return_errors: bool = False) -> Any:
    """A child's result, or a list of results once all have ended. In async code, await it.

    A child that did not complete raises `ChildFailed`, or with `return_errors` gives it instead.
    """
    ids = [_id(child) for child in ([children] if isinstance(children, Child) else children)]

    def then(endings: list[dict[str, Any]]) -> Any:
        results, errors = [], []
        for id, ending in zip(ids, endings, strict=True):
            result = ending["outcome"]
            if ending["status"] != "completed":
                errors.append(result := ChildFailed(id, ending["status"], result))
            results.append(result)
        if errors and not return_errors:
            errors[0].others = tuple(errors[1:])
            raise errors[0]
        return results[0] if isinstance(children, Child) else results

    return calls.operate("join", {"tasks": ids}, waits=True, then=then)


def publish(topic: str, message: Mapping[str, Any], *, key: str | None = None) -> int:
    """Start a task of each subscriber, with the message as its input, and return how many.

    A subscriber's tasks for messages with the same `key` run one after another, in order.
    """
    if not (isinstance(message, Mapping) and all(isinstance(name, str) for name in message)):
        raise DefinitionError("A message is a dict of the subscribers' arguments, by name.")
    if not isinstance(key, str | None):
        raise DefinitionError(f"cf.publish() takes text as its key, not {codec.describe(key)}.")
    arguments = {"topic": checked_name(topic, "a topic"), "message": dict(message), "key": key}
    return int(calls.operate("publish", arguments))


def _id(task: Child | UUID | str) -> str:
    try:
        return str(UUID(str(task.id if isinstance(task, Child) else task).strip()))
    except ValueError:
        raise DefinitionError(f"{codec.describe(task)} is not a task or a task's id.") from None
