"""Publishes what a worker's code defines, so that the web server never has to load it."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from django.db import transaction

from counterfoil.hosting import version_of
from ledger.format import facts as f
from ledger.models import Agent, Definition
from ledger.store import writer
from workers.models import Process
from workers.names import claims
from workers.names.claims import Declared


@transaction.atomic
def publish(
    worker: Process,
    agents: Mapping[str, Declared],
    tools: Mapping[str, Declared],
    actor: str | None = None,
) -> None:
    """The events name `actor`, which for a runner is its account, or else the worker."""
    actor = actor or worker.id
    writer.lock_system_chain()  # Workers that start together take turns.
    worker.agents = sorted(agents)
    worker.tools = {name: tool.__module__ for name, tool in tools.items()}
    worker.versions = {name: agent.version for name, agent in agents.items()}
    claims.for_worker(actor, agents, tools)
    for name, agent in agents.items():
        definition = introduce(actor, agent.document())
        copies = {field: definition.document[field] for field in ("concurrency", "topics")}
        copies["tools"] = {tool: declared.version for tool, declared in tools.items()}
        Agent.objects.update_or_create(name=name, defaults={"definition": definition, **copies})
    for tool in tools.values():
        introduce(actor, tool.document())
    worker.beat()


def introduce(
    actor: str, document: dict[str, Any], check: Callable[[dict[str, Any]], None] = lambda new: None
) -> Definition:
    """Store a definition, with an event if it is new. `check` may refuse a new one."""
    named, version = {"kind": document["kind"], "name": document["name"]}, version_of(document)
    if known := Definition.objects.filter(version=version).first():
        return known
    check(document)
    with transaction.atomic():
        writer.lock_system_chain()
        fields = named | {"text": json.dumps(document)}
        definition, new = Definition.objects.get_or_create(version=version, defaults=fields)
        if new:
            writer.record(actor, f.DefinitionPublished(**named, version=version))
    return definition
