"""Records what the rules that only observe would have decided about a call."""

from collections.abc import Callable, Iterator

from approvals.policy import evaluation
from approvals.policy.controls import Controls
from approvals.policy.evaluation import ProposedCall, Used
from approvals.policy.rules import AgentLimit, Rule
from ledger.format import facts as f
from ledger.format.records import encode
from ledger.format.state import IntentState
from ledger.store import keyfile
from ledger.store.queries.controls import observations_of_call


def digest(name: str, terms: Rule | AgentLimit) -> str:
    """A keyed hash of the rule, so that a summary leaves out what its earlier wording matched."""
    written: list[object] = [name]
    if isinstance(terms, Rule):
        limits = [limit and dict(limit) for limit in (terms.cap, terms.trip)]
        conditions = [condition.written for condition in terms.when]
        written += [terms.agent, terms.tool, conditions, limits, terms.then, terms.gate]
    else:
        written.append(terms.tools)
    return keyfile.keys().mac("rule", encode(written)).hex()[:16]


def find(
    now: Controls,
    intent: IntentState,
    call: ProposedCall,
    used: Used,
    is_tripped: Callable[[Rule], bool],
) -> Iterator[f.IntentObserved]:
    """An event for each observing rule that matches."""
    decision = evaluation.decide(now.policy, now.version, call, used)
    for terms, ground, would in evaluation.observe(now.policy, now.version, call, used):
        rule = terms.name if isinstance(terms, Rule) else None
        yield f.IntentObserved(
            intent=intent.id,
            policy=now.version,
            rule=rule,
            digest=digest(rule or call.agent, terms),
            ground=ground,
            effect=would.ruling.effect,
            gate=would.gate,
            changes=(would.ruling.effect, would.gate) != (decision.ruling.effect, decision.gate),
        )
    for name, terms in now.policy.observing:
        if isinstance(terms, Rule) and decision.ruling.effect != "deny" and is_tripped(terms):
            yield f.IntentObserved(
                intent=intent.id,
                policy=now.version,
                rule=name,
                digest=digest(name, terms),
                ground="rule",
                effect="stop",
                gate=None,
                changes=True,
            )


def recorded(intent: IntentState) -> list[f.IntentObserved]:
    """What observing rules have said of this call, oldest first."""
    events = observations_of_call(intent.task, intent.seq, intent.id)
    return [event.facts for event in events if isinstance(event.facts, f.IntentObserved)]
