"""Actions on the policy. Every version stays in the system chain, as the text that was applied."""

from dataclasses import dataclass
from datetime import datetime

from approvals.policy import caps, checks, controls, parsing, signing
from approvals.policy.rules import Policy
from counterfoil import codec
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Refusal, not_found
from ledger.format import facts as f
from ledger.format.events import SYSTEM
from ledger.store import reading
from ledger.viewing.timeline import Payload


@dataclass(frozen=True)
class Checked:
    """A policy that can be applied. `warnings` are about rules that may not work as meant."""

    source: str
    policy: Policy
    warnings: list[str]


@dataclass(frozen=True)
class Applied:
    version: int
    changed: bool
    warnings: list[str]


@dataclass(frozen=True)
class Version:
    """Version 0 is the empty policy, which nobody applied."""

    number: int
    by: str | None = None
    at: datetime | None = None


def versions(actor: Actor) -> list[Version]:
    """Every version, oldest first, starting from 0. The last is in force."""
    actor.require(May.SEE_POLICY)
    applied = enumerate(controls.current().versions, 1)
    return [Version(0), *(Version(n, event.header.actor, event.header.at) for n, event in applied)]


def dump(actor: Actor, version: int | None = None) -> str:
    actor.require(May.SEE_POLICY)
    now = controls.current()
    if version is not None and not 0 <= version <= now.version:
        raise not_found("policy version", version)
    return now.source(now.version if version is None else version)


def warnings_in_force(actor: Actor) -> list[str]:
    """Check the policy in force again, since groups and code can change after it is applied."""
    text = dump(actor)
    policy = parsing.parse(text)
    return checks.unknown_groups(text, policy) + checks.warnings(text, policy)


def stop_reason(actor: Actor, stop: controls.Stop) -> Payload:
    """A reason is free text, so only those who may read a stopped agent's payloads see it."""
    if not (actor.may(May.READ, stop.agent) if stop.agent else actor.agents(May.READ)):
        return Payload(stop.reason, "withheld")
    content = reading.values([(SYSTEM, stop.reason)]).get(stop.reason)
    return Payload(stop.reason, "damaged" if content is None else "shown", content=content)


def check(actor: Actor, source: bytes | str) -> Checked:
    actor.require(May.ADMINISTER)
    text = parsing.normalise(source)
    policy = parsing.parse(text)
    if faults := checks.unknown_groups(text, policy):
        raise parsing.refusal(faults)
    return Checked(text, policy, checks.warnings(text, policy))


def apply(actor: Actor, source: bytes | str, based_on: int | None = None) -> Applied:
    """Put a policy in force. With `based_on`, refuse if a later version was applied meanwhile."""
    checked = check(actor, source)
    with controls.changing() as now:
        if checked.source == now.source(now.version):
            return Applied(now.version, False, checked.warnings)
        if based_on not in (None, now.version):
            raise Conflict(
                "stale_policy",
                f"You changed version {based_on}, but version {now.version} has been applied "
                "since. Compare yours with that one before you apply it.",
            )
        applied = f.PolicyApplied(
            version=now.version + 1,
            caps=caps.versions_after(now, checked.policy),
            signing_dropped=_signing_dropped(now, checked.policy),
        )
        controls.record(actor.id, applied, source=codec.encode(checked.source))
    return Applied(applied.version, True, checked.warnings)


def _signing_dropped(now: controls.Controls, new: Policy) -> tuple[str, ...]:
    try:
        return signing.dropped(now.policy, new)
    except Refusal:  # A policy that cannot be read must still be replaceable.
        return ()
