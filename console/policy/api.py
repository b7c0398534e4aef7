"""The policy, its versions, trials of a draft, and emergency stops."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from approvals.policy import controls, managing, parsing, trials
from approvals.stops import emergency
from console.http.api import payloads
from console.http.api.inputs import Body, FreeText, Parameters, Reason
from console.http.api.outputs import Output
from console.http.api.pagination import LimitQuery, Page, link, page
from console.http.api.viewsets import ApiRouter, ApiViewSet
from console.policy import rulings
from counterfoil.protocol.messages import published_as
from ledger.access import accounts
from ledger.access.actors import Actor
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from workers.health import observed_rules


class PolicyVersion(Output):
    version: int
    """Version 0 is the empty policy, which nobody applied."""
    actor: str | None
    actor_name: str | None
    at: datetime | None


@published_as("Policy")
class PolicyOutput(PolicyVersion):
    source: str
    """TOML."""


class PolicyCheck(Output):
    warnings: list[str]
    """About names that no worker has published, conditions that can never be evaluated, and
    quorums that cannot be reached."""


@published_as("PolicyApplied")
class PolicyAppliedOutput(PolicyCheck):
    version: int
    changed: bool
    """False if this text was in force already."""


@published_as("Decision")
class DecisionOutput(Output):
    ruling: rulings.Ruling
    gate: rulings.Gate | None


class ChangedCall(Output):
    intent: UUID
    task: UUID
    agent: str
    tool: str
    created_at: datetime
    was: DecisionOutput
    would: DecisionOutput


class PolicyTrial(PolicyCheck):
    tried: int
    unreadable: int
    """Calls left out because their arguments are missing or altered."""
    since: datetime | None
    changes: list[ChangedCall]
    """Oldest first."""
    observed: int
    """How many calls the draft's observing rules would have decided otherwise, if enforced."""


class ObservedExample(Output):
    """`effect` and `gate` are what the call would have got, had the rule been enforced too."""

    intent: UUID
    task: UUID
    agent: str
    at: datetime
    ground: f.Ground
    effect: Literal["allow", "ask", "deny", "stop"]
    gate: rulings.Gate | None


class ObservedCounts(Output):
    """How many of the calls that it matched would have had each effect, or been the `same`."""

    deny: int
    ask: int
    allow: int
    stop: int
    same: int


@published_as("ObservedRule")
class ObservedRuleOutput(Output):
    rule: str | None
    agent: str | None
    """Set instead of `rule` for an agent's list of tools."""
    counts: ObservedCounts
    examples: list[ObservedExample]
    """Up to five recent calls that it would have decided otherwise."""


class PolicyObservations(Output):
    window: str
    since: datetime
    rules: list[ObservedRuleOutput]


class ObservationQuery(Parameters):
    window: str = observed_rules.USUAL_WINDOW
    """One of 1h, 24h, 7d, 30d and 90d."""


class PolicyQuery(Parameters):
    version: int | None = Field(None, ge=0)
    """By default, the one in force."""


class VersionQuery(LimitQuery):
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


@published_as("Stop")
class StopOutput(Output):
    """With no agent and no tool, it stops everything."""

    id: UUID
    agent: str | None
    tool: str | None
    rule: str | None
    """The rule that tripped it, if no person engaged it."""
    actor: str
    actor_name: str
    at: datetime
    reason: Any
    overlapping: list[UUID]
    """The other stops in force that cover any of its calls. Each must be lifted by itself."""
    omitted: payloads.Omitted


class NewStop(Body):
    agent: str | None = Field(None, min_length=1, max_length=100)
    """Leave it out for every agent."""
    tool: str | None = Field(None, min_length=1, max_length=100)
    """Leave it out for every tool."""
    reason: FreeText = Field(min_length=1)


class PolicyViewSet(ApiViewSet):
    @extend_schema("get_policy", responses=PolicyOutput)
    def list(self, request: Request, query: PolicyQuery) -> Response:
        """Get the policy in force, or an earlier version"""
        versions = managing.versions(self.actor)
        latest = versions[-1].number
        number = latest if query.version is None else query.version
        if number > latest:
            message = f"There is no version {number}. The latest is {latest}."
            raise Invalid("invalid_parameter", message)
        [version] = _present_versions([versions[number]])
        return Response(PolicyOutput.of(version, source=managing.dump(self.actor, number)))

    @extend_schema("apply_policy", responses={200: PolicyAppliedOutput})
    def create(self, request: Request, body: NewPolicy) -> Response:
        """Put a policy in force"""
        applied = managing.apply(self.actor, parsing.not_empty(body.source), body.based_on)
        return Response(PolicyAppliedOutput.model_validate(applied))

    @extend_schema("check_policy", responses=PolicyCheck)
    @action(["post"], detail=False)
    def check(self, request: Request, body: PolicyDraft) -> Response:
        """Check a draft, without applying it"""
        source = parsing.not_empty(body.source)
        return Response(PolicyCheck.model_validate(managing.check(self.actor, source)))

    @extend_schema("try_policy", responses=PolicyTrial)
    @action(["post"], detail=False, url_path="try")
    def try_policy(self, request: Request, body: NewTrial) -> Response:
        """List the past calls that a draft would have decided otherwise"""
        trial = trials.run(self.actor, parsing.not_empty(body.source), body.limit)
        changes = [
            ChangedCall.of(each.intent, intent=each.intent.id, was=each.intent, would=each.would)
            for each in trial.changes
        ]
        return Response(PolicyTrial.of(trial, changes=changes))

    @extend_schema("get_policy_observations", responses=PolicyObservations)
    @action(detail=False)
    def observations(self, request: Request, query: ObservationQuery) -> Response:
        """Sum up what each rule that only observes would have decided"""
        found, rules = observed_rules.summary(self.actor, query.window), []
        for rule in found.rules:
            examples = [
                ObservedExample.of(call.facts, task=call.task, agent=call.agent, at=call.at)
                for call in observed_rules.examples(rule, found.since)
            ]
            rules.append(ObservedRuleOutput.of(rule, examples=examples))
        return Response(PolicyObservations(window=query.window, since=found.since, rules=rules))

    @extend_schema("list_policy_versions", responses=Page[PolicyVersion])
    @action(detail=False)
    def versions(self, request: Request, query: VersionQuery) -> Response:
        """List the versions that have been applied, newest first"""
        found = managing.versions(self.actor)[1 : query.before][::-1]
        shown, more = found[: query.limit], found[query.limit :]
        next = link(request, before=shown[-1].number) if more else None
        return page(_present_versions(shown), next)


class StopViewSet(ApiViewSet):
    @extend_schema("list_stops", responses=Page[StopOutput])
    def list(self, request: Request) -> Response:
        """List the stops in force, oldest first, on one page"""
        return page(_present_stops(self.actor, emergency.visible(self.actor)))

    @extend_schema("engage_stop", responses={200: StopOutput})
    def create(self, request: Request, body: NewStop) -> Response:
        """Engage an emergency stop

        No attempt that it covers starts until it is lifted, whatever becomes of other stops. The
        same account's repeat, with the same names and reason, answers with its first stop.
        """
        id = emergency.engage(self.actor, body.reason, body.agent, body.tool)
        for stop in _present_stops(self.actor, emergency.visible(self.actor)):
            if stop.id == id:
                return Response(stop)
        raise Conflict("not_in_force", "The stop was engaged, but someone has lifted it already.")

    @extend_schema("lift_stop", responses=StopOutput)
    @action(["post"], detail=True)
    def lift(self, request: Request, id: UUID, body: Reason) -> Response:
        """Lift an emergency stop

        The answer is the stop as it was.
        """
        stop = emergency.lift(self.actor, id, body.reason)
        return Response(_present_stops(self.actor, [stop])[0])


def _present_versions(versions: list[managing.Version]) -> list[PolicyVersion]:
    names = accounts.names(version.by for version in versions if version.by)
    return [
        PolicyVersion(version=v.number, actor=v.by, actor_name=v.by and names[v.by], at=v.at)
        for v in versions
    ]


def _present_stops(actor: Actor, found: Sequence[controls.Stop]) -> list[StopOutput]:
    names = accounts.names(stop.by for stop in found)
    results = []
    for stop in found:
        values, omitted = payloads.plain({"reason": managing.stop_reason(actor, stop)})
        given: dict[str, Any] = {
            "actor": stop.by,
            "actor_name": names[stop.by],
            "reason": values.get("reason"),
        }
        given["overlapping"] = [other.id for other in emergency.overlapping(actor, stop)]
        results.append(StopOutput.model_validate(vars(stop) | given | {"omitted": omitted}))
    return results


router = ApiRouter()
router.register("policy", PolicyViewSet)
router.register("stops", StopViewSet)
