"""The policy, its versions, and trials of a draft."""

from datetime import datetime
from uuid import UUID

from django.http import HttpRequest
from pydantic import Field

from approvals.policy import managing as policies
from approvals.policy import parsing, trials
from console.calls import rulings
from console.http.api import lists
from console.http.api.inputs import Body, Parameters
from console.http.api.lists import Page
from console.http.api.outputs import Output
from ledger.access import accounts
from ledger.access.actors import Actor
from ledger.errors import Invalid


class PolicyVersion(Output):
    version: int
    """Version 0 is the empty policy, which nobody applied."""
    actor: str | None
    actor_name: str | None
    at: datetime | None


class Policy(PolicyVersion):
    source: str
    """TOML."""


class PolicyCheck(Output):
    warnings: list[str]
    """About agents, tools and arguments that no worker has published."""


class PolicyApplied(PolicyCheck):
    version: int
    changed: bool
    """False if this text was in force already."""


class Decision(Output):
    ruling: rulings.Ruling
    gate: rulings.Gate | None


class ChangedCall(Output):
    intent: UUID
    task: UUID
    agent: str
    tool: str
    created_at: datetime
    was: Decision
    would: Decision


class PolicyTrial(PolicyCheck):
    tried: int
    unreadable: int
    """Calls left out because their arguments are missing or altered."""
    since: datetime | None
    changes: list[ChangedCall]
    """Oldest first."""


class WhichVersion(Parameters):
    version: int | None = Field(None, ge=0)
    """By default, the one in force."""


class Earlier(lists.Limited):
    before: int | None = Field(None, ge=1)
    """Only versions below this."""


class PolicyDraft(Body):
    source: str
    """TOML."""


class NewPolicy(PolicyDraft):
    based_on: int | None = Field(None, ge=0)
    """The version that you changed. If another has been applied since, yours is refused."""


class NewTrial(PolicyDraft):
    limit: int = Field(trials.USUAL_INTENTS, ge=1, le=trials.MOST_INTENTS)
    """How many of the latest calls to try."""


def get_policy(actor: Actor, query: WhichVersion) -> Policy:
    """Get the policy in force, or an earlier version"""
    versions = policies.versions(actor)
    latest = versions[-1].number
    number = latest if query.version is None else query.version
    if number > latest:
        raise Invalid("invalid_parameter", f"There is no version {number}. The latest is {latest}.")
    [version] = _present([versions[number]])
    return Policy(**dict(version), source=policies.dump(actor, number))


def apply_policy(actor: Actor, body: NewPolicy) -> PolicyApplied:
    """Put a policy in force"""
    applied = policies.apply(actor, parsing.not_empty(body.source), body.based_on)
    return PolicyApplied.model_validate(applied)


def check_policy(actor: Actor, body: PolicyDraft) -> PolicyCheck:
    """Check a draft, without applying it"""
    return PolicyCheck.model_validate(policies.check(actor, parsing.not_empty(body.source)))


def try_policy(actor: Actor, body: NewTrial) -> PolicyTrial:
    """List the past calls that a draft would have decided otherwise"""
    trial = trials.run(actor, parsing.not_empty(body.source), body.limit)
    return PolicyTrial.model_validate(vars(trial) | {"changes": list(map(_changed, trial.changes))})


def list_policy_versions(request: HttpRequest, actor: Actor, query: Earlier) -> Page[PolicyVersion]:
    """List the versions that have been applied, newest first"""
    found = policies.versions(actor)[1 : query.before][::-1]
    shown, more = found[: query.limit], found[query.limit :]
    next = lists.link(request, query, before=shown[-1].number) if more else None
    return Page[PolicyVersion](results=_present(shown), next=next)


def _present(versions: list[policies.Version]) -> list[PolicyVersion]:
    names = accounts.names(version.by for version in versions if version.by)
    return [
        PolicyVersion(version=v.number, actor=v.by, actor_name=v.by and names[v.by], at=v.at)
        for v in versions
    ]


def _changed(change: trials.Change) -> ChangedCall:
    intent = change.intent
    return ChangedCall(
        intent=intent.id,
        task=intent.task,
        agent=intent.agent,
        tool=intent.tool,
        created_at=intent.created_at,
        was=Decision.model_validate(intent),
        would=Decision.model_validate(change.would),
    )
