"""Records an upstream's tools and each change to them, and gives them back to the web server.

A tool's *definition* is published like any other tool's. Its `mcp` member has what the upstream
listed, and `settings` what the file says.
"""

from collections.abc import Mapping
from typing import Any

from django.db import transaction

from counterfoil import Retry, codec
from counterfoil.hosting import NAME_PATTERN, version_of
from ledger import schemas
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Invalid, not_found
from ledger.format import facts as f
from ledger.format.events import SYSTEM
from ledger.format.upstreams import ToolState, UpstreamState
from ledger.store import reading, system_chain, writer
from ledger.store.draft import text
from workers.gateway.config import Server, ToolSettings
from workers.names import catalog

Document = dict[str, Any]

RETRY = Retry(5)
SETTLE = 60

_KEPT = ("name", "title", "description", "inputSchema", "outputSchema", "annotations", "icons")


def define(server: Server, tool: Mapping[str, Any]) -> Document:
    """The definition of a listed tool. Raises `Invalid` if the gateway cannot serve it."""
    name = f"{server.name}.{tool['name']}"
    if not NAME_PATTERN.fullmatch(name):
        why = "NAME.tool must be up to 100 letters, digits, dots, dashes or underscores."
        raise Invalid("invalid_schema", why)
    if tool.get("execution", {}).get("taskSupport") == "required":
        raise Invalid("invalid_schema", "It runs only as an MCP task.")
    schemas.check_schema(tool["inputSchema"], "Its inputSchema")
    own = server.settings.tools.get(tool["name"], ToolSettings())
    timeout = own.timeout or server.settings.timeout
    return {
        "kind": "tool",
        "name": name,
        "secret": [],
        "arguments": tool["inputSchema"],
        "result": tool.get("outputSchema", {}),
        "behaviour": {
            "timeout": timeout,
            # A server that cannot be ended from here may work on for as long as a call may take.
            "settle": own.settle or max(timeout, SETTLE),
            "attempts": RETRY.attempts,
            "keyed": own.key is not None,
            "hooks": ["readback"] if own.readback else [],
        },
        "mcp": {key: tool[key] for key in _KEPT if key in tool},
        "settings": own.model_dump(mode="json"),
    }


def is_hinted(tool: Document, hint: str = "readOnlyHint") -> bool:
    return tool["mcp"].get("annotations", {}).get(hint) is True


def is_idempotent(tool: ToolState) -> bool:
    """Whether a second equal call adds nothing to the first. The file overrules the hint."""
    configured = catalog.document_of(tool.version)["settings"].get("idempotent")
    return tool.always_idempotent and not tool.unreviewed if configured is None else configured


def current(agent: str) -> UpstreamState | None:
    """None until a worker has reached the upstream."""
    return system_chain.current().upstreams.get(agent)


def instructions(upstream: UpstreamState | None) -> str | None:
    part = upstream and upstream.instructions
    return str(codec.decode(reading.part(SYSTEM, part))) if part else None


@transaction.atomic
def record(worker: str, agent: str, tools: Mapping[str, Document], advice: str | None) -> None:
    """Record how these tools, and the upstream's instructions, differ from the last listing."""
    writer.lock_system_chain()
    known = current(agent)
    before = known.tools if known else {}
    changes = []
    for name, tool in tools.items():
        if aspects := _aspects(before.get(name), tool):
            catalog.introduce(worker, tool)
            changes.append(_change(name, tool, aspects))
    for name, state in before.items():
        if state.offered and name not in tools:
            changes.append(_change(name, catalog.document_of(state.version), ("removed",)))
    if changes or known is None or (advice or None) != instructions(known):
        listed = f.UpstreamListed(agent=agent, changes=tuple(changes))
        writer.record(worker, listed, instructions=text(advice))


def _aspects(state: ToolState | None, new: Document) -> tuple[f.ToolAspect, ...]:
    if state is None or not state.offered:
        return ("added",)
    if state.version == version_of(new):
        return ()
    was, now = _by_aspect(catalog.document_of(state.version)), _by_aspect(new)
    return tuple(aspect for aspect in now if was[aspect] != now[aspect]) or ("settings",)


def _by_aspect(tool: Document) -> dict[f.ToolAspect, object]:
    about = {key: value for key, value in tool["mcp"].items() if not key.endswith("Schema")}
    about["annotations"] = about.get("annotations", {}) | {"readOnlyHint": None}
    return {
        "schema": (tool["arguments"], tool["result"]),
        "description": about,
        "read_only": is_hinted(tool),
        "settings": (tool["settings"], tool["behaviour"]),
    }


def _change(name: str, tool: Document, aspects: tuple[f.ToolAspect, ...]) -> f.ToolChange:
    return f.ToolChange(
        name=name,
        version=version_of(tool),
        aspects=aspects,
        read_only=is_hinted(tool),
        configured=tool["settings"]["read_only"],
        idempotent=is_hinted(tool, "idempotentHint"),
    )


@transaction.atomic
def classify(actor: Actor, agent: str, name: str, version: str, *, read_only: bool) -> None:
    """Say whether a tool only reads. `version` is the definition that the admin was shown."""
    actor.require(May.ADMINISTER)
    writer.lock_system_chain()
    known = current(agent)
    if known is None or name not in known.tools:
        raise not_found("tool", repr(f"{agent}.{name}"[:100]))
    if known.tools[name].version != version:
        raise Conflict("tool_changed", f"{name} has changed since you looked. Look at it again.")
    writer.record(actor.id, f.ToolClassified(agent=agent, name=name, read_only=read_only))
