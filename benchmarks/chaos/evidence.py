"""All that the checker goes by, gathered once the faults have stopped."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.chaos.installation import COUNTERFOIL, Installation
from benchmarks.chaos.people import Acknowledged, Consent, People
from benchmarks.chaos.target import Request

_EVENTS = """SELECT chain::text, header, facts, extract(epoch FROM at)::float,
                    extract(epoch FROM pg_xact_commit_timestamp(xmin))::float
               FROM ledger_event WHERE agent IS NOT NULL ORDER BY chain, seq"""


@dataclass(frozen=True, slots=True)
class Event:
    task: str
    type: str
    actor: str
    action: str | None
    facts: dict[str, Any]
    at: float
    committed: float
    """By PostgreSQL's own record, and not by anything that a writer said."""


@dataclass(frozen=True)
class Evidence:
    """It has the ledger's events and not its tables, so no check rests on the product's fold."""

    chains: dict[str, list[Event]]
    results: dict[str, dict[str, str | None]]
    requests: list[Request]
    payments: dict[str, Request]
    acknowledged: list[Acknowledged]
    consents: set[Consent]
    attention: list[dict[str, Any]]
    unfinished_orders: list[str]
    unsealed: int
    server_errors: Counter[str]
    verify_said: str | None
    """None if `counterfoil verify` found the ledger intact."""

    def events(self, *types: str) -> list[Event]:
        return [e for chain in self.chains.values() for e in chain if not types or e.type in types]


def gather(installation: Installation, people: People) -> Evidence:
    attention, target = people.attention(), installation.target
    installation.stop()
    chains = defaultdict(list)
    for task, stored, facts, at, committed in installation.postgres.ask(_EVENTS):
        header = json.loads(stored)
        named = header["type"], header["actor"], header["action"]
        chains[task].append(Event(task, *named, json.loads(facts), at, committed))
    verified = installation.run(*COUNTERFOIL, "verify")
    finished = [Acknowledged(task, "task.completed") for task in target.finished]
    return Evidence(
        chains=dict(chains),
        results=installation.inside("results") | people.mcp.told,
        requests=list(target.requests),
        payments=dict(target.payments),
        acknowledged=people.acknowledged + finished,
        consents=people.consents,
        attention=attention,
        unfinished_orders=list(target.jobs),
        unsealed=installation.postgres.count(
            "ledger_unsealed JOIN ledger_event USING (chain, seq) WHERE agent IS NOT NULL"
        ),
        server_errors=people.server_errors + Counter({"POST mcp": people.mcp.server_errors}),
        verify_said=(verified.stdout + verified.stderr).strip() if verified.returncode else None,
    )


def logged_errors(folder: Path) -> Counter[str]:
    """What the parts logged as errors, with ids and numbers left out."""
    lines = (line for log in folder.glob("*-*.log") for line in log.open(errors="replace"))
    errors = (re.search(r" (?:ERROR|CRITICAL) (.*)", line) for line in lines)
    return Counter(re.sub(r"[0-9a-f-]{36}|\d+", "_", e[1])[:120] for e in errors if e)
