"""Checks the rows of definitions, schedules and webhooks against the system chain."""

from typing import Any

from counterfoil import codec
from ledger.format.events import SYSTEM, Damaged
from ledger.format.system_state import SystemState
from ledger.models import Definition
from ledger.store import reading, system_chain


def definition(row: Definition, state: SystemState) -> bool:
    try:
        declared = row.document
    except Damaged:
        return False
    named = (declared["kind"], declared["name"]) == (row.kind, row.name)
    return named and row.version in state.definitions


def agent(name: str, row: Definition, state: SystemState | None = None) -> Definition:
    """The definition that the agent's new tasks get, given the one that its row points to.

    A forged one could expose a secret, lift a budget or add a topic, and so could an earlier one.
    Give `state` if this request has read it. It is read again unless it has the row as current.
    """
    if state is None or state.agent_versions.get(name) != row.version:
        state = system_chain.current()
    if (row.kind, row.name) != ("agent", name) or not definition(row, state):
        raise Damaged(SYSTEM, None, "table", f"no event gives agent {name} its stored definition")
    current = state.agent_versions.get(name, row.version)
    return row if row.version == current else Definition.objects.get(version=current)


def schedule(row: Any, state: SystemState) -> bool:
    """False for a schedule that was removed, is due although paused, or has older settings."""
    known = state.schedules.get(row.id)
    names = ("name", "agent", "cron", "zone", "missed", "overlap")
    return (
        known is not None
        and all(getattr(row, name) == getattr(known, name) for name in names)
        and (row.next_at is None or row.id not in state.paused)
    )


def webhook(row: Any, state: SystemState) -> bool:
    if (known := state.webhooks.get(row.id)) is None:
        return False
    # An earlier URL of this webhook would still decrypt, and may be another team's channel.
    if known.url_tag and known.url_tag != row.url_tag:
        return False
    stored = (row.format, row.enabled, row.summaries, row.agents, row.kinds)
    lists = (None if names is None else list(names) for names in (known.agents, known.kinds))
    part = known.parts.get("host")
    host = reading.values([(SYSTEM, part)]).get(part) if part else None
    same_host = host is not None and codec.decode(host) == row.host
    return same_host and stored == (known.format, known.enabled, known.summaries, *lists)
