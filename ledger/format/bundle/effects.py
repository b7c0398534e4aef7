"""Turns a checked chain into the report's content: a row for each call, and irregularities."""

import contextlib
from collections.abc import Iterator
from datetime import datetime
from typing import Literal, NamedTuple
from uuid import UUID

from counterfoil import UnreadableValue
from counterfoil.codec import escape, plain, render_line
from ledger.format import facts as f
from ledger.format import packing, passkeys
from ledger.format.bundle.chains import Chain
from ledger.format.state import IntentState

Kind = Literal[
    "in doubt",
    "settled by hand",
    "conflicting",
    "failed its check",
    "erased",
    "restored",
    "silent",
    "unvouched passkey",
]


class Irregularity(NamedTuple):
    """Something that is not damage, but that an auditor would want to ask about."""

    kind: Kind
    detail: str


class EffectRow(NamedTuple):
    """A verifier compares its rows with a bundle's own, so a change here is a change of format."""

    requested_at: datetime
    agent: str
    tool: str
    arguments: str
    outcome: str
    outcome_at: datetime
    result: str
    attempts: int
    last_attempt_at: datetime | None
    approvals_needed: int
    approved_by: list[str]
    rejected_by: list[str]
    sent_back_by: list[str]
    settled_by: str | None
    verdict: f.Verdict | None
    verdict_reason: str
    started_by: str
    on_behalf_of: str | None
    policy_version: int
    ruling: str
    ground: str
    exceptions: list[Kind]
    task: UUID
    intent: UUID
    action: str


def irregularities(chain: Chain) -> Iterator[Irregularity]:
    for event in chain.governing:
        if isinstance(event.facts, f.LogRestored):
            when = f"{event.header.at:%Y-%m-%d %H:%M} UTC"
            lost = f"whatever followed its {event.facts.kept:,} events is lost"
            yield Irregularity("restored", f"A backup was accepted at {when}, and {lost}")
        elif isinstance(event.facts, f.RestoreNoticed) and event.facts.sign != "declared":
            period = f"{event.facts.since:%Y-%m-%d %H:%M} to {event.facts.until:%Y-%m-%d %H:%M} UTC"
            found = f"The database was restored or promoted, and may lack events from {period}"
            yield Irregularity("restored", found)
    # Whenever it was enrolled, since the signed votes of any later period rest on it.
    if keys := passkeys.unvouched(passkeys.enrolled_by(chain.governing)):
        known = names(chain)
        for key in keys:
            detail = passkeys.describe_unvouched(key, lambda actor: known.get(actor, actor))
            yield Irregularity("unvouched passkey", detail)
    for since, until in chain.silences:
        period = f"from {since:%Y-%m-%d %H:%M} to {until:%Y-%m-%d %H:%M} UTC"
        yield Irregularity("silent", f"The log has no hourly heartbeat {period}")
    for at, erasure in chain.erasures:
        whose = f"Task {chain.id}" if chain.state else "The system chain"
        extent = "" if erasure.only is None else ", in part"
        ground = "retention" if erasure.why == "retention" else f"request {erasure.request}"
        yield Irregularity("erased", f"{whose}{extent}, on {at:%Y-%m-%d}, by {ground}")
    for intent in _matched(chain):
        for kind in _kinds(intent):
            yield Irregularity(kind, f"Task {chain.id}, call {intent.id} of {intent.tool}")


def effects(chain: Chain, names: dict[str, str]) -> Iterator[EffectRow]:
    def name(actor: str) -> str:
        return names.get(actor, actor)

    for intent in _matched(chain):
        assert chain.state
        task = chain.state.task
        settler, resolved = chain.verdicts.get(intent.id, (None, None))
        approval = chain.state.approval_of(intent)
        if approval is None and intent.gate:  # A verdict may have detached a used approval.
            own = [a for a in chain.state.approvals.values() if a.intent == intent.id and a.used]
            approval = own[-1] if own else None
        votes = approval.votes if approval else ()
        against = [name(vote.actor) for vote in votes if not vote.approve]
        sent_back = approval and approval.status == "returned"
        erased = chain.has_erased(intent.arguments)
        yield EffectRow(
            requested_at=intent.created_at,
            agent=intent.agent,
            tool=intent.tool,
            arguments=quote(chain, intent.arguments),
            outcome=intent.status,
            outcome_at=intent.status_at,
            result=quote(chain, intent.result) or _error(chain, intent.error),
            attempts=len(intent.attempts),
            last_attempt_at=intent.attempts[-1].started_at if intent.attempts else None,
            approvals_needed=intent.gate.quorum if intent.gate else 0,
            approved_by=[name(vote.actor) for vote in votes if vote.approve],
            rejected_by=[] if sent_back else against,
            sent_back_by=against if sent_back else [],
            settled_by=settler and name(settler),
            verdict=resolved.verdict if resolved else None,
            verdict_reason=quote(chain, resolved.parts.get("reason") if resolved else None),
            started_by=name(task.starter),
            on_behalf_of=task.on_behalf_of and name(task.on_behalf_of),
            policy_version=chain.policies.get(intent.id, intent.ruling.policy),
            ruling=intent.ruling.effect,
            ground=f"rule {intent.ruling.rule}" if intent.ruling.rule else intent.ruling.ground,
            exceptions=[*_kinds(intent), *(["erased"] if erased else [])],  # type: ignore[list-item]
            task=task.id,
            intent=intent.id,
            action=intent.digest,
        )


def quote(chain: Chain, commitment: str | None) -> str:
    """A part on one line, with nothing invisible in it."""
    if commitment is None:
        return ""
    content = chain.parts.get(commitment)
    if content is None:
        return "(erased)" if chain.has_erased(commitment) else "(not in this bundle)"
    try:
        if isinstance(content, bytes):
            return render_line(packing.unpack(content, {}, secrets=False))
    except (UnreadableValue, KeyError):
        content = len(content)  # type: ignore[arg-type]
    return f"({content:,} bytes: see part {commitment[:12]} in parts.jsonl)"


def _error(chain: Chain, commitment: str | None) -> str:
    """Quote an exception without its traceback, which is in parts.jsonl."""
    content = chain.parts.get(commitment or "")
    with contextlib.suppress(UnreadableValue):
        match plain(content) if isinstance(content, bytes) else None:
            case {"type": str(kind), "message": str(message)}:
                return escape(f"{kind}: {message}")
    return quote(chain, commitment)


def names(system: Chain) -> dict[str, str]:
    found = {"command": "the command line"}
    for event in system.governing:
        if isinstance(event.facts, f.AccountCreated):
            name = event.facts.parts.get("name", "")
            if isinstance(system.parts.get(name), bytes):
                found[f"user:{event.facts.account}"] = quote(system, name)[1:-1]  # Unquoted.
    return found


def _matched(chain: Chain) -> list[IntentState]:
    return [i for i in chain.state.intents.values() if i.id in chain.intents] if chain.state else []


def _kinds(intent: IntentState) -> Iterator[Kind]:
    if intent.status == "in_doubt":
        yield "in doubt"
    if any(attempt.witness == "person" for attempt in intent.attempts):
        yield "settled by hand"
    if intent.conflict:
        yield "conflicting"
    if intent.verification == "failed":
        yield "failed its check"
