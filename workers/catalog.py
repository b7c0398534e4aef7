"""Publishes what a worker's code defines, so that the web server never has to load it."""

import json
from collections.abc import Mapping
from typing import Any

from django.db import transaction

from counterfoil._definitions import Definition as Declared
from ledger import writer
from ledger.database import query
from ledger.errors import StartupError
from ledger.models import Agent, Definition
from ledger.pure import facts as f
from workers.models import Process


@transaction.atomic
def publish(
    worker: Process,
    agents: Mapping[str, Declared[..., Any]],
    tools: Mapping[str, Declared[..., Any]],
) -> None:
    query("SELECT FROM ledger_log FOR UPDATE")  # Workers that start together take turns.
    worker.agents = sorted(agents)
    worker.tools = {name: tool.__module__ for name, tool in tools.items()}
    worker.versions = {name: agent.version for name, agent in agents.items()}
    _refuse_namesakes(worker)
    for declared in (*agents.values(), *tools.values()):
        kind, name, version = declared.kind, declared.name, declared.version
        fields = {"kind": kind, "name": name, "text": json.dumps(declared.document())}
        definition, new = Definition.objects.get_or_create(version=version, defaults=fields)
        if new:
            published = {"kind": kind, "name": name, "version": version}
            writer.record(worker.id, f.DefinitionPublished.model_validate(published))
        if kind == "agent":
            copies = {field: definition.document[field] for field in ("concurrency", "topics")}
            copies["tools"] = {tool.name: tool.version for tool in tools.values()}
            Agent.objects.update_or_create(name=name, defaults={"definition": definition, **copies})
    worker.beat()


def _refuse_namesakes(worker: Process) -> None:
    """A worker that shares an agent with us is another version of our code, and may differ."""
    for other in Process.alive("worker"):
        if set(other.agents).isdisjoint(worker.agents):
            for name, module in worker.tools.items():
                if other.tools.get(name, module) != module:
                    raise StartupError(
                        f"Two tools are named {name}: one in {module}, and one in "
                        f"{other.tools[name]} on the worker at {other.host}. They would share "
                        "business keys and policy, so give one another name=."
                    )
