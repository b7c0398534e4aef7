"""Takes the definitions that remote processes bring. They never replace a worker's."""

from typing import Any

from counterfoil import Budget
from counterfoil.hosting import budget_limits, origin_mark
from ledger import schemas
from ledger.access.actors import Actor
from ledger.models import Agent, Definition
from workers.names import catalog


def agent(actor: Actor, name: str) -> Definition:
    """A remote agent has a name, and no signature that a server could know."""
    document = {
        "kind": "agent",
        "name": name,
        "secret": [],
        "arguments": {"type": "object"},
        "result": {},
        "state_version": 1,
        "budget": budget_limits(Budget()),
        "concurrency": None,
        "topics": [],
        "remote": True,
    }
    definition = catalog.introduce(actor.id, document, _check)
    Agent.objects.get_or_create(name=name)
    Agent.objects.filter(name=name, definition=None).update(definition=definition)
    return definition


def tool(actor: Actor, document: dict[str, Any]) -> str:
    """Its version, which is worked out here, so that no client can speak for another's."""
    return catalog.introduce(actor.id, document, _check).version


def origin(actor: Actor, marks: list[str]) -> tuple[str, ...]:
    """A client that says nothing of its tool's code is known by its account."""
    return tuple(marks) or (origin_mark("account", actor.id),)


def _check(document: dict[str, Any]) -> None:
    for part in ("arguments", "result"):
        schemas.check_schema(document[part], f"The schema of the tool's {part}")
