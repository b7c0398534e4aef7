import enum
import itertools
from dataclasses import dataclass
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.policy import evaluation, gates, parsing
from counterfoil import codec
from ledger.format.facts import Gate, Stage


class Currency(enum.Enum):
    EUR = "EUR"


@dataclass
class Money:
    amount: Decimal
    currency: Currency


def rule(name, then, *lines):
    return "\n".join(["[[rule]]", f'name = "{name}"', f'then = "{then}"', *lines, ""])


def decide(source, used=0, own=None, edited=False, tool="refund", **arguments):
    call = evaluation.ProposedCall("support", tool, codec.encode(arguments), own, edited)
    return evaluation.decide(parsing.parse(source), 7, call, lambda *_: used and Decimal(used))


def said(*arguments, **options):
    ruling = decide(*arguments, **options).ruling
    return ruling.effect, ruling.ground, ruling.rule


@pytest.mark.parametrize(
    ("amount", "effect"),
    [(100, "allow"), (100.0, "allow"), (Decimal("100.000000000000000000000000000001"), "ask")],
)
def test_numbers_are_compared_exactly(amount, effect):
    assert said(rule("r", "ask", 'when = "amount > 100"'), amount=amount)[0] == effect


@pytest.mark.parametrize("amount", ["5", None, True, [5], float("nan"), Decimal("sNaN"), b"5"])
@pytest.mark.parametrize(("then", "effect"), [("allow", "ask"), ("ask", "ask"), ("deny", "deny")])
def test_what_cannot_be_evaluated_is_never_allowed(amount, then, effect):
    source = rule("r", then, 'when = "amount < 100"')
    assert said(source, amount=amount) == said(source) == (effect, "unevaluable", "r")


def test_doubt_about_an_allowance_does_not_soften_a_default_denial():
    source = 'default = "deny"\n' + rule("small", "allow", 'when = "amount < 100"')
    assert [said(source, amount=n)[0] for n in (5, 500, "5")] == ["allow", "deny", "deny"]


def test_conditions_reach_into_classes_and_all_must_hold():
    source = rule("r", "deny", """when = ['sum.amount >= 5', 'sum.currency in ["EUR"]']""")
    assert said(source, sum=Money(Decimal(5), Currency.EUR))[0] == "deny"
    assert said(source, sum={"amount": 5, "currency": "GBP"})[0] == "allow"


def test_the_strictest_answer_wins_in_any_order():
    rules = [rule("a", "allow"), rule("b", "ask"), rule("c", "ask", "quorum = 2")]
    for ordered in itertools.permutations(rules):
        decision = decide("".join(ordered))
        assert (decision.ruling.rule, decision.gate.quorum, decision.ruling.policy) == ("c", 2, 7)
        assert said("".join(ordered) + rule("d", "deny")) == ("deny", "rule", "d")


def test_no_rule_waives_or_lowers_the_tools_own_approval():
    own = gates.anyone(2, expires=60)
    assert decide(rule("r", "allow"), own=own).gate == own
    gate = decide(rule("r", "ask", 'groups = "finance"', 'expires = "1h"'), own=own).gate
    assert gate == Gate(stages=(Stage(quorum=1, groups=("finance",)), Stage(quorum=1)), expires=60)


def test_an_edit_always_needs_someone_and_its_editor_counts_only_if_every_rule_agrees():
    generous = rule("a", "ask", "editor_counts = true")
    assert decide("", edited=True).gate == gates.anyone()
    assert decide(generous, edited=True).gate.editor_counts
    assert not decide(generous + rule("b", "ask"), edited=True).gate.editor_counts


def test_an_agent_with_a_list_has_no_other_tool():
    source = '[agent.support]\ntools = ["refund"]\n' + rule("r", "allow")
    assert (said(source)[0], said(source, tool="wire")) == ("allow", ("deny", "tool_list", None))


@pytest.mark.parametrize(
    ("used", "arguments", "ground"),
    [
        (900, {"amount": 100, "to": "a"}, "default"),
        (901, {"amount": 100, "to": "a"}, "cap"),
        (901, {"amount": -100, "to": "a"}, "cap"),
        (0, {"amount": Decimal("1E+999999999"), "to": "a"}, "cap"),
        (0, {"amount": "1", "to": "a"}, "unevaluable"),
        (0, {"amount": 1}, "unevaluable"),
        (None, {"amount": 1, "to": "a"}, "unevaluable"),
    ],
)
def test_a_cap_counts_this_call_with_the_others(used, arguments, ground):
    source = rule("r", "deny", 'cap = { sum = "amount", over = 1000, window = "1d", per = "to" }')
    assert said(source, used=used, **arguments)[1] == ground


def test_spelling_an_id_another_way_earns_no_fresh_allowance():
    [capped] = parsing.parse(rule("r", "deny", 'cap = {over = 1, window = 9, per = "to"}')).rule

    def groups(*ids):
        calls = (evaluation.ProposedCall("a", "t", codec.encode({"to": id})) for id in ids)
        return len({evaluation.group(capped, call) for call in calls})

    assert (groups(70, "70", " 70", Decimal("70.0")), groups("Ab", "aB"), groups(7, 70)) == (
        1,
        1,
        2,
    )


GROUPS = st.lists(st.sampled_from("abc"), max_size=2, unique=True).map(tuple)
STAGES = st.builds(Stage, quorum=st.integers(1, 2), groups=GROUPS)
GATES = st.builds(Gate, stages=st.lists(STAGES, min_size=1, max_size=2).map(tuple))


def passes(voters, gate):
    """Whether these voters, each of one group, contain the gate's approvals in order."""
    voters = iter(voters)
    seats = [stage for stage in gate.stages for _ in range(stage.quorum)]
    return all(any(not seat.groups or v in seat.groups for v in voters) for seat in seats)


@settings(derandomize=True, max_examples=300, database=None, deadline=None)
@given(st.lists(GATES, min_size=1, max_size=3), st.data())
def test_whoever_passes_a_combined_gate_would_have_passed_each(wanted, data):
    combined = gates.combine(wanted, editor_counts=False)
    seats = [stage for stage in combined.stages for _ in range(stage.quorum)]
    voters = [data.draw(st.sampled_from(seat.groups or "z")) for seat in seats]
    for gate in wanted:
        assert passes(voters, gate)
        assert gates.satisfies(combined, gate)
