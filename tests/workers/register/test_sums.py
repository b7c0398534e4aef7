"""The register's sums: what they add up, and what they say that they leave out."""

from datetime import date
from decimal import Decimal
from uuid import uuid4

import pytest
from django.db import transaction

from ledger import verify
from ledger.access.actors import COMMAND_LINE, Actor
from ledger.erasure import marking
from ledger.erasure import requests as erasure
from ledger.models import Intent
from ledger.store.database import query
from tests.ledger.exports.support import Bundle
from tests.support.signed_in import signed_in, words
from tests.support.waiting import unique
from tests.workers.register.support import catch_up, money, paid, rows_of
from workers.models import RegisterEntry, RegisterMark, RegisterTally
from workers.register import keeping, reports
from workers.register.reports import Period

pytestmark = pytest.mark.slow


EVER = {"since": "2020-01-01", "until": "2999-01-01"}


def line_of(agent, by=COMMAND_LINE):
    [line] = [x for x in reports.report(by, Period.of(**EVER)).lines if x.agent == agent]
    return line


def test_text_that_is_not_valid_unicode_does_not_stop_the_register(own):
    agent = paid(unique("odd"), money(1, "\ud800")).row.agent
    catch_up()
    lines = reports.report(COMMAND_LINE, Period.of("2020-01-01", None)).lines
    assert [s.currency for x in lines if x.agent == agent for s in x.sums] == [r"\ud800"]


def test_sums_are_exact_keep_currencies_apart_and_forget_what_is_erased(own):
    agent, big = unique("payer"), "12345678901234567890123456789.01"
    kept = paid(agent, money("0.10"), money("0.20", "eur"), money(big, "USD"), money(big, "USD"))
    gone, partly = paid(agent, money("7731.55", "XQZ")), paid(agent, money(1), money(2))
    paid(agent, {"amount": "twelve"})

    def line(by=COMMAND_LINE):
        [own] = [x for x in reports.report(by, Period.of(**EVER)).lines if x.agent == agent]
        return {s.currency: str(s.total) for s in own.sums}, {g.why: g.calls for g in own.left_out}

    catch_up()
    usd = {"USD": "24691357802469135780246913578.02"}
    assert line() == (usd | {"EUR": "3.30", "XQZ": "7731.55"}, {"unreadable": 1})
    for model in (RegisterEntry, RegisterMark, RegisterTally):
        stored = str(query(f"SELECT row::text FROM {model._meta.db_table} row"))
        assert "7731.55" not in stored and "XQZ" not in stored and b"7731.55".hex() not in stored
    assert line(Actor("command", COMMAND_LINE.grants, lost=1)) == ({}, {"withheld": 8})

    erasure.erase(COMMAND_LINE, "Asked.", erasure.preview(COMMAND_LINE, gone.id).digest, gone.id)
    assert line() == (usd | {"EUR": "3.30"}, {"erased": 1, "unreadable": 1})
    with transaction.atomic():
        marking.mark("command", partly.id, uuid4(), "inherited", [partly.intent.arguments])
    expected = usd | {"EUR": "1.30"}, {"erased": 2, "unreadable": 1}
    assert line() == expected
    catch_up()
    assert line() == expected
    assert "Leaves out any amount of 2 calls whose payloads were erased." in words(
        signed_in("auditor").get("/audit/", EVER)
    )
    keeping.rebuild(COMMAND_LINE)
    catch_up()
    assert line() == expected and Intent.objects.filter(task=kept.id).count() == 4


def test_amounts_under_keys_that_are_not_text_are_added_up_and_exported(own):
    arguments = {"amounts": {7: Decimal("2.50")}, "lines": {date(2026, 3, 1): money(4, "USD")}}
    task = paid(unique("split"), *[arguments | {"currency": "EUR"}] * 2)
    catch_up()
    assert [(s.field, s.currency, s.total) for s in line_of(task.row.agent).sums] == [
        ("amounts.7", "EUR", 5),
        ("lines.2026-03-01.amount", "USD", 8),
    ]
    bundle = Bundle.of(task=task.id)
    assert b'"amounts":{"7":2.50}' in bundle["effects.jsonl"]
    assert rows_of(bundle, "effects.csv")[0]["arguments.amounts.7"] == "2.50"


def test_a_call_that_had_no_amount_is_not_said_to_have_lost_one(own):
    task = paid(agent := unique("mailer"), {"to": "a customer"})
    catch_up()
    assert line_of(agent, Actor("command", COMMAND_LINE.grants, lost=1)).left_out == []
    erasure.erase(COMMAND_LINE, "Asked.", erasure.preview(COMMAND_LINE, task.id).digest, task.id)
    catch_up()
    assert (line_of(agent).counts["succeeded"], line_of(agent).left_out) == (1, [])
    assert verify.verify().damage == []
