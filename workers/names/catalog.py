"""Publishes what a worker's code defines, so that the web server never has to load it."""

import functools
import json
from collections.abc import Callable, Mapping
from typing import Any

from django.db import transaction

from counterfoil.hosting import version_of
from ledger.access.actors import Actor
from ledger.format import facts as f
from ledger.format.events import SYSTEM, Damaged
from ledger.models import Agent, Definition
from ledger.store import system_chain, writer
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
        definition = make_current(actor, agent.document())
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
    if known := Definition.objects.filter(version=version_of(document)).first():
        return known
    check(document)
    with transaction.atomic():
        definition, is_new = _store(document)
        if is_new:
            writer.record(actor, _published(definition, current=False))
    return definition


def introduce_for(
    actor: Actor,
    document: dict[str, Any],
    check: Callable[[dict[str, Any]], None] = lambda new: None,
) -> str:
    """`introduce`, for a client that sends a definition with each call. Returns its version."""
    version = version_of(document)
    if not (actor.system and version in actor.system.definitions):
        introduce(actor.id, document, check)
    return version


@functools.lru_cache(maxsize=4096)
def document_of(version: str) -> dict[str, Any]:
    """The definition that an event names. Threads share it, so do not change it."""
    if (row := Definition.objects.filter(version=version).first()) is None:
        raise Damaged(SYSTEM, None, "table", f"the definition {version} is missing")
    document: dict[str, Any] = row.document
    return document


@transaction.atomic
def make_current(actor: str, document: dict[str, Any]) -> Definition:
    """Store an agent's definition, with an event unless it is the agent's current one already."""
    definition, _ = _store(document)
    if system_chain.current().agent_versions.get(definition.name) != definition.version:
        writer.record(actor, _published(definition, current=True))
    return definition


def _store(document: dict[str, Any]) -> tuple[Definition, bool]:
    writer.lock_system_chain()
    fields = {"kind": document["kind"], "name": document["name"], "text": json.dumps(document)}
    return Definition.objects.get_or_create(version=version_of(document), defaults=fields)


def _published(definition: Definition, *, current: bool) -> f.DefinitionPublished:
    kind, name = definition.document["kind"], definition.name
    return f.DefinitionPublished(kind=kind, name=name, version=definition.version, current=current)
