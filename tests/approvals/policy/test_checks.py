"""Warnings about rules that can be applied, but cannot do what they seem to."""

import enum
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any, Literal
from uuid import UUID

import pytest

import counterfoil as cf
from approvals.policy import argument_kinds, conditions, managing
from counterfoil import codec
from counterfoil._definitions import decorators
from ledger.access.actors import COMMAND_LINE
from tests.support.tasks import actor, group
from tests.support.waiting import unique


class Currency(enum.Enum):
    EUR = "EUR"


@dataclass
class Money:
    amount: Decimal
    currency: Currency


def pay(
    ticket: str,
    sum: Money,
    count: int | None,
    due: date,
    id: UUID,
    urgent: bool,
    level: Literal[1, "top"],
    tags: list[str],
    scan: bytes,
    extra: dict[str, Any],
) -> None:
    pass


@pytest.fixture
def tool(publish):
    declared = cf.tool(name=unique("pay"))(pay)
    del decorators.tools[declared.name]
    publish(tools=[declared])
    return declared


def warnings(*lines, then="deny"):
    source = "\n".join(["[[rule]]", 'name = "a rule"', f'then = "{then}"', *lines])
    return managing.check(COMMAND_LINE, source).warnings


def test_the_schema_gives_the_kinds_that_conditions_really_find(tool):
    money, schema = Money(Decimal(5), Currency.EUR), tool.document()["arguments"]
    given = {"ticket": "1", "sum": money, "count": 1, "due": date.max, "id": UUID(int=1)}
    given |= {"urgent": True, "tags": ["a"], "scan": b"a"}
    arguments = codec.structure(codec.encode(given))
    for path in (*given, "sum.amount", "sum.currency", "sum.other", "ticket.id"):
        found = conditions.scalar(conditions.find(arguments, path))
        assert argument_kinds.at(schema, path) == ({found[0]} if found else set()), path


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('when = "ticket == 2005"', "is text, but ticket == 2005 needs a number"),
        ("when = \"sum.amount == '5'\"", "is a number, but sum.amount == '5' needs text"),
        ("when = \"due == '2027-01-15'\"", "is not a number, text, true or false"),
        ('when = "sum.amonut > 5"', "is missing"),
        ('cap = { sum = "ticket", over = 1, window = 9 }', "the cap's sum needs a number"),
        ('cap = { per = "tags", over = 1, window = 9 }', "tags of tool"),
    ],
)
def test_a_type_that_can_never_match_is_warned_of(tool, line, said):
    [warning] = warnings(f'tool = "{tool.name}"', line)
    assert warning.startswith("Line 5: ") and said in warning and "will deny every call" in warning


def test_a_type_that_may_match_is_not(tool):
    tests = ["count > 1", "level == 1", "level == 'top'", "extra.a.b > 1", "urgent == true"]
    assert warnings(f'tool = "{tool.name}"', f"when = {tests}") == []
    [warning] = warnings(f'tool = "{tool.name}"', "when = \"ticket == 'A\u00a01'\"")
    assert "has a no-break space (U+00A0), so it matches only" in warning


def test_a_quorum_that_cannot_be_reached_is_warned_of(publish):
    few, more, agent = group(unique("few")).name, group(unique("more")).name, publish()
    actor("approver", groups=[few]), actor("approver", groups=[more])
    actor("viewer", groups=[few]), actor("approver", "service", groups=[few])
    actor("approver", agents=[publish()], groups=[few])

    def said(*lines):
        return " ".join(warnings(f'agent = "{agent}"', *lines, then="ask"))

    assert said(f'groups = "{few}"') == said(f'groups = ["{few}", "{more}"]', "quorum = 2") == ""
    short = f"Line 6: rule \u201ca rule\u201d asks for 2 of {few}, but only 1 such person may"
    assert said(f'groups = "{few}"', "quorum = 2").startswith(short)
    escalation = ("escalate_after = 60", f'escalate_to = "{more}"')
    assert "wait until it escalates" in said(f'groups = "{few}"', "quorum = 2", *escalation)
    twice = f'stages = [{{ groups = "{few}" }}, {{ groups = "{few}" }}]'
    assert "need 2 different people, but only 1" in said(twice)
    assert "never be approved" in said("quorum = 1000000")
