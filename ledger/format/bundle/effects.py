"""Turns a checked chain into the report's content: a row for each call, and irregularities."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal, NamedTuple
from uuid import UUID

from ledger.format import amounts, oversight, passkeys, signing_exceptions
from ledger.format import facts as f
from ledger.format.bundle import values
from ledger.format.bundle.chains import CallAsOf, Chain

Kind = Literal[
    oversight.Kind,
    "in doubt",
    "failed its check",
    "erased",
    "restored",
    "silent",
    "unvouched passkey",
    "signing dropped",
]


class Irregularity(NamedTuple):
    """Something that is not damage, but that an auditor would want to ask about."""

    kind: Kind
    detail: str


class EffectRow(NamedTuple):
    """A verifier compares its rows with a bundle's own, so a change here needs a new edition."""

    requested_at: datetime
    agent: str
    tool: str
    arguments: Any
    outcome: str
    outcome_at: datetime
    result: Any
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
    error: str
    approved_at: datetime | None
    requested_by: list[str]
    """Who is behind the task, also if another task started it."""
    requested_arguments: Any
    """What the agent asked for, if the call was edited."""
    edited_by: list[str]
    edited_at: datetime | None
    edit_reason: str
    reversed_by: str | None
    reversed_at: datetime | None
    reversal_reason: str
    currency: list[str]
    omitted: dict[str, values.Omission]
    """Why a JSON field is null although the call had a value for it."""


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
    if chain.governing:
        yield from _about_signing(chain)
    for since, until in chain.silences:
        period = f"from {since:%Y-%m-%d %H:%M} to {until:%Y-%m-%d %H:%M} UTC"
        yield Irregularity("silent", f"The log has no hourly heartbeat {period}")
    for at, erasure in chain.erasures:
        whose = f"Task {chain.id}" if chain.state else "The system chain"
        extent = "" if erasure.only is None else ", in part"
        ground = "retention" if erasure.why == "retention" else f"request {erasure.request}"
        yield Irregularity("erased", f"{whose}{extent}, on {at:%Y-%m-%d}, by {ground}")
    start = chain.manifest.scope.start
    for call, _ in chain.calls():
        where = f"Task {chain.id}, call {call.intent.id} of {call.intent.tool}"
        yield from (Irregularity(kind, where) for kind in _kinds(call, since=start))


def _about_signing(system: Chain) -> Iterator[Irregularity]:
    known, scope = names(system), system.manifest.scope

    def name(actor: str) -> str:
        return known.get(actor, actor)

    # A key is listed whenever it was enrolled, since the votes of any later period may rest on it.
    for key in signing_exceptions.unvouched(passkeys.enrolled_by(system.governing)):
        yield Irregularity("unvouched passkey", signing_exceptions.describe_unvouched(key, name))
    for dropped in signing_exceptions.signing_dropped(system.governing, scope.start, scope.end):
        yield Irregularity("signing dropped", dropped.describe(name))


def row(chain: Chain, call: CallAsOf, names: dict[str, str]) -> EffectRow:
    def name(actor: str) -> str:
        return names.get(actor, actor)

    assert chain.state
    task, intent, approval = chain.state.task, call.intent, call.approval
    settler, resolved = call.verdict or (None, None)
    edits, reversal = call.oversight.edits, call.oversight.reversal
    votes = approval.votes if approval else ()
    in_favour = [vote for vote in votes if vote.approve]
    against = [name(vote.actor) for vote in votes if not vote.approve]
    sent_back = approval and approval.status == "returned"
    parts = {"arguments": intent.arguments, "result": intent.result}
    parts["requested_arguments"] = intent.requested if edits else None
    read = {field: values.read(chain, part) for field, part in parts.items()}
    omitted = {field: why for field, (_, why) in read.items() if why}
    found, _ = amounts.of_call(read["arguments"][0], read["result"][0], None)
    exceptions = list(_kinds(call))
    if omitted.get("arguments") == "erased":
        exceptions.append("erased")
    return EffectRow(
        requested_at=intent.created_at,
        agent=intent.agent,
        tool=intent.tool,
        arguments=read["arguments"][0],
        outcome=intent.status,
        outcome_at=intent.status_at,
        result=read["result"][0],
        attempts=len(intent.attempts),
        last_attempt_at=intent.attempts[-1].started_at if intent.attempts else None,
        approvals_needed=intent.gate.quorum if intent.gate else 0,
        approved_by=[name(vote.actor) for vote in in_favour],
        rejected_by=[] if sent_back else against,
        sent_back_by=against if sent_back else [],
        settled_by=settler and name(settler),
        verdict=resolved.verdict if resolved else None,
        verdict_reason=values.words(chain, resolved.parts.get("reason") if resolved else None),
        started_by=name(task.starter),
        on_behalf_of=task.on_behalf_of and name(task.on_behalf_of),
        policy_version=call.policy,
        ruling=intent.ruling.effect,
        ground=f"rule {intent.ruling.rule}" if intent.ruling.rule else intent.ruling.ground,
        exceptions=exceptions,
        task=task.id,
        intent=intent.id,
        action=intent.digest,
        error="" if intent.result else values.words(chain, intent.error),
        approved_at=in_favour[-1].at if approval and len(in_favour) >= approval.quorum else None,
        requested_by=list(map(name, task.requesters)),
        requested_arguments=read["requested_arguments"][0],
        edited_by=list(dict.fromkeys(name(edit.by) for edit in edits)),
        edited_at=edits[-1].at if edits else None,
        edit_reason="; ".join(values.words(chain, edit.reason) for edit in edits),
        reversed_by=name(reversal.by) if reversal else None,
        reversed_at=reversal.at if reversal else None,
        reversal_reason=values.words(chain, reversal.reason if reversal else None),
        currency=sorted({amount.currency for amount in found if amount.currency}),
        omitted=omitted,
    )


def names(system: Chain) -> dict[str, str]:
    found = {"command": "the command line"}
    for event in system.governing:
        if isinstance(event.facts, f.AccountCreated):
            name = event.facts.parts.get("name", "")
            if isinstance(system.parts.get(name), bytes):
                found[f"user:{event.facts.account}"] = values.quote(system, name)[1:-1]  # Unquoted.
    return found


def _kinds(call: CallAsOf, since: datetime | None = None) -> Iterator[Kind]:
    """What people did before `since` is left out, since it is an exception of an earlier period."""
    if call.intent.status == "in_doubt":
        yield "in doubt"
    happened = call.oversight.exceptions
    yield from dict.fromkeys(kind for kind, at in happened if since is None or at >= since)
    if call.intent.verification == "failed":
        yield "failed its check"
