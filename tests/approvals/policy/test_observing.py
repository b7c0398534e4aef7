"""A rule that observes decides nothing, and records what it would have decided."""

from decimal import Decimal

from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.policy import controls, evaluation, parsing, trials
from approvals.stops import emergency
from counterfoil import codec
from ledger.access.actors import COMMAND_LINE
from tests.support.api import Api
from tests.support.tasks import approve
from tests.support.waiting import unique, until
from workers.health import observed_rules

OBSERVE = "observe = true"


def rule(name, then, *lines):
    return "\n".join(["[[rule]]", f'name = "{name}"', f'then = "{then}"', *lines, ""])


def seen(task):
    events = task.events("intent.observed")
    return [(e.facts.rule, e.facts.ground, e.facts.effect, e.facts.changes) for e in events]


CAP = 'cap = { sum = "amount", over = 10, window = 60 }'
TERMS = st.sampled_from(
    [
        (then, when)
        for then in ("allow", "ask", "deny")
        for when in ("", 'when = "amount > 5"', 'when = "missing > 5"', CAP)
        if (then, when) != ("allow", CAP)
    ]
    + [("ask", "quorum = 3"), ("ask", "editor_counts = true"), ("ask", "expires = 5")]
)


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(
    st.sampled_from(["allow", "ask", "deny"]),
    st.lists(TERMS, max_size=3),
    st.lists(TERMS, min_size=1, max_size=3),
    st.sampled_from([1, 7]),
)
def test_it_changes_no_decision_and_foretells_its_own(default, enforced, observed, amount):
    call = evaluation.ProposedCall("support", "refund", codec.encode({"amount": amount}))

    def used(*_):
        return Decimal(5)

    def decide(source):
        return evaluation.decide(parsing.parse(source), 1, call, used)

    base = f'default = "{default}"\n' + "".join(rule(f"e{n}", *t) for n, t in enumerate(enforced))
    source = base + "".join(rule(f"o{n}", *terms, OBSERVE) for n, terms in enumerate(observed))
    assert decide(source) == decide(base)
    found = evaluation.observe(parsing.parse(source), 1, call, used)
    foretold = {terms.name: would for terms, _, would in found}
    for n, terms in enumerate(observed):
        assert foretold.get(f"o{n}", decide(base)) == decide(base + rule(f"o{n}", *terms))


def test_each_kind_blocks_nothing_and_is_summed_up(module_shop, policy, target, order):
    shop = module_shop
    mine = f"""agent = "{shop.agent}"\nwhen = ["note == '{order}'"]"""
    large = unique("Große Erstattung ")
    source = f'[agent.{shop.agent}]\ntools = ["other"]\n{OBSERVE}\n' + "".join(
        [
            rule(large, "deny", mine[:-1] + ', "amount > 100"]', OBSERVE),
            rule("sum", "ask", mine, 'cap = { sum = "amount", over = 200, window = 999 }', OBSERVE),
            rule("rate", "deny", mine, "cap = { over = 2, window = 999 }", OBSERVE),
            rule("harmless", "allow", mine, OBSERVE),
        ]
    )
    policy(source)
    tasks = []
    for amount in (50, 160, 5):
        tasks.append(shop.start(order, amount=amount, note=order))
        assert "error" not in tasks[-1].result()
    assert len(target.refunds[order]) == 3
    always = [(None, "tool_list", "deny", True), ("harmless", "rule", "allow", False)]
    over = ("sum", "cap", "ask", True)
    assert [set(seen(task)) - {*always} for task in tasks] == [
        set(),
        {(large, "rule", "deny", True), over},
        {over, ("rate", "cap", "deny", True)},
    ]
    assert all({*always} <= set(seen(task)) for task in tasks)
    trial = trials.run(COMMAND_LINE, source, 3)
    assert (trial.changes, trial.observed) == ([], 3)

    auditor = Api.holding("auditor")

    def summed():
        rules = auditor.get("/policy/observations?window=24h")["rules"]
        return {r["rule"] or r["agent"]: r for r in rules}

    until(lambda: summed()["harmless"]["counts"]["same"] == 3, "the watchdog to count them")
    counts = {name: {k: n for k, n in r["counts"].items() if n} for name, r in summed().items()}
    assert counts == {
        shop.agent: {"deny": 3},
        large: {"deny": 1},
        "sum": {"ask": 2},
        "rate": {"deny": 1},
        "harmless": {"same": 3},
    }
    assert [e["task"] for e in summed()["sum"]["examples"]] == [str(t.id) for t in tasks[:0:-1]]
    auditor.refused(400, "invalid_parameter", "GET", "/policy/observations?window=2h")

    # A rule that is rewritten starts from nothing, and one that is switched on keeps its total.
    policy(source.replace("over = 200", "over = 201"))
    assert (summed()["sum"]["counts"]["ask"], summed()[large]["counts"]["deny"]) == (0, 1)
    policy(rule("rate", "deny", mine, "cap = { over = 2, window = 999 }"))
    assert shop.start(order, amount=5, note=order).result()["error"] == "rejected"
    assert summed() == {}


def test_an_observing_allowance_does_not_open_a_default_denial(shop, policy, target, order):
    policy('default = "deny"\n' + rule("small", "allow", OBSERVE))
    task = shop.start(order)
    assert (task.result()["error"], target.requests[order]) == ("rejected", [])
    assert seen(task) == [("small", "rule", "allow", True)]


def test_a_waiting_call_is_observed_again_but_not_twice(shop, policy, target, order):
    policy(first := rule("first", "deny", OBSERVE))
    task = shop.start(order, "gated")
    request = task.pending_approval()
    policy(first + rule("second", "ask", "quorum = 2", OBSERVE))
    approve(request)
    assert [task.result()] == target.refunds[order]
    assert seen(task) == [("first", "rule", "deny", True), ("second", "rule", "ask", True)]


def test_an_observing_trip_stops_nothing(shop, policy, target, order):
    trip = 'trip = { in_doubt = 1, window = "10m" }'
    policy(rule("breaker", "stop", f'tool = "plain{shop.suffix}"', trip, OBSERVE))
    target.script(order + "1", "after_effect", "raise")
    shop.start(order + "1").left_to_a_person()
    emergency.trip_all_due("watchdog:test")
    task = shop.start(order)
    assert ([task.result()], controls.current().stops) == (target.refunds[order], {})
    assert seen(task) == [("breaker", "rule", "stop", True)]


def test_without_such_a_rule_nothing_is_looked_up_or_recorded(shop, policy, order):
    policy(rule("large", "deny", 'when = "amount > 1000"'))
    task = shop.start(order)
    assert task.result() and seen(task) == []
    with CaptureQueriesContext(connection) as queries:
        assert observed_rules.summary(COMMAND_LINE, "7d").rules == []
    assert list(queries) == []
