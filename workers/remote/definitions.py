"""Records the definitions of remote agents and tools. They never replace a worker's."""

import json
from typing import Any

from counterfoil import Budget
from counterfoil.hosting import budget_limits
from counterfoil.protocol.messages import IntentProposal
from ledger import schemas
from ledger.access.actors import Actor
from ledger.errors import Invalid
from ledger.models import Agent, Definition
from workers.names import catalog

MAX_DEFINITION_BYTES = 256 * 1024


def agent(actor: Actor, name: str) -> Definition:
    """The server knows only a remote agent's name, so its definition accepts any input."""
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


def tool(actor: Actor, body: IntentProposal) -> Definition:
    """The server computes the version, so that no client can claim the version of another tool."""
    document = {
        "kind": "tool",
        "name": body.name,
        "secret": sorted(set(body.secret)),
        **body.signature.model_dump(),
        "behaviour": {
            "timeout": body.timeout,
            "settle": body.settle,
            "attempts": body.retry.attempts,
            "idempotent_for": body.idempotent_for,
            "keyed": body.key is not None,
            "approval": body.approval and body.approval.model_dump(include={"quorum", "always"}),
            "rate": body.rate and body.rate.model_dump(),
            "hooks": sorted(set(body.hooks)),
            "compensation": body.compensation,
        },
    }
    text = json.dumps(document, default=float)  # Numbers in the schemas were parsed as decimals.
    if len(text) > MAX_DEFINITION_BYTES:
        raise Invalid("invalid_schema", "A tool's schemas may take 256 KiB. Simplify them.")
    return catalog.introduce(actor.id, json.loads(text), _check)


def _check(document: dict[str, Any]) -> None:
    for part in ("arguments", "result"):
        schemas.check_schema(document[part], f"The schema of the tool's {part}")
