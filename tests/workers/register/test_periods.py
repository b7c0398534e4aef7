"""The register and the exports, over the end of a period, on calls that real workers ran."""

import copy
import html
import json
import re
from datetime import timedelta
from decimal import Decimal
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from approvals.policy import managing
from approvals.requests import edits, votes
from ledger.access.actors import COMMAND_LINE
from ledger.store import clock
from tests.ledger.exports.support import Bundle
from tests.support.api import Api
from tests.support.browser import Tab
from tests.support.ledgers import Ledger, as_superuser, pass_days
from tests.support.signed_in import signed_in, words
from tests.support.tasks import Crew, actor, approve
from tests.support.waiting import unique, until
from tests.workers.register.support import catch_up, money, name_of, paid, rows_of
from workers import actions
from workers.register import reports
from workers.register.reports import Period

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def year_end(story, target, tmp_path_factory):
    """The story is the old period. Three days later, people deal with what it left open."""
    own = Ledger.new(tmp_path_factory.mktemp("register") / "home", like=story.ledger)
    with own.in_use():
        told = SimpleNamespace(own=own, story=story, editor=actor("approver"))
        told.agent, told.asker = story.plain.row.agent, actor("operator")
        first = story.plain.row.created_at.date()
        told.old = {"since": str(first), "until": str(clock.now().date())}
        pass_days(3)
        told.new = {"since": str(clock.now().date() - timedelta(days=1))}
        told.new["until"] = str(clock.now().date() + timedelta(days=1))
        shop = copy.copy(story.shop)
        shop.commands = own.commands
        own.commands.watchdog(), shop.worker()
        crew = Crew(own.commands, target)
        crew.worker()
        tool = story.pending.intent.tool
        rule = f'[[rule]]\nname = "own"\nthen = "ask"\ntool = "{tool}"\neditor_counts = true'
        request = story.pending.pending_approval()
        edits.propose(
            told.editor, request.id, request.digest, {"amount": "199.99"}, "Less postage."
        )
        until(lambda: story.pending.intent.revision == 2, "the edit")
        approve(story.pending.pending_approval(), story.approver)
        story.pending.reaches("completed")
        actions.reverse(COMMAND_LINE, story.plain.intent.id, "It bounced.")
        actions.resolve(told.asker, story.doubted.intent.id, 1, "fail", "Not at the bank.")
        managing.apply(COMMAND_LINE, f'default = "allow"\n{rule}')
        edited = story.shop.start(unique("order"), "gated")
        request = edited.pending_approval()
        edits.propose(told.editor, request.id, request.digest, {"amount": "0.01"}, "A token.")
        until(lambda: edited.intent.revision == 2, "the edit")
        approve(edited.pending_approval(), told.editor)
        edited.reaches("completed")
        request = (refused := story.shop.start(unique("order"), "gated")).pending_approval()
        votes.reject(told.editor, request.id, request.digest, "No.")
        refused.reaches("completed")
        crew.script(unique("order"), ("child", [["pay", "a"]]), by=told.asker).result()
        until(lambda: not reports.events_behind(), "the watchdog to catch up")
        yield told
    as_superuser(f"DROP DATABASE {own.database} WITH (FORCE)")


def sums(line):
    return {(s["outcome"], s["currency"]): s["total"] for s in line["sums"]}


def line_of(register, tool, part="lines"):
    [line] = [line for line in register[part] if line["tool"] == tool]
    return line


def test_a_call_belongs_to_one_period_and_counts_as_it_stood_at_its_end(year_end):
    api, story = Api.holding("auditor"), year_end.story
    old, new = (
        api.get("/register", agent=year_end.agent, **days) for days in (year_end.old, year_end.new)
    )
    plain, gated = story.plain.intent.tool, story.gated.intent.tool
    assert [line_of(old, tool)["counts"] for tool in (plain, gated)] == [
        {"calls": 3, "succeeded": 1, "reversed": 0, "not_done": 1, "unfinished": 1, "gated": 0},
        {"calls": 2, "succeeded": 1, "reversed": 0, "not_done": 0, "unfinished": 1, "gated": 2},
    ]
    assert [sums(line) for line in old["lines"]] == [{("succeeded", None): "250.00"}] * 2
    assert {kind: n for kind, n in old["exceptions"].items() if n} == {
        "in_doubt": 1,
        "settled_by_hand": 1,
    }
    assert (old["earlier"], old["events_behind"], old["damaged"]) == ([], 0, False)

    assert [(line["counts"]["calls"], sums(line)) for line in new["lines"]] == [
        (2, {("succeeded", None): "0.01"})
    ]
    assert sums(line_of(new, gated, "earlier")) == {("succeeded", None): "199.99"}
    assert sums(line_of(new, plain, "earlier")) == {("reversed", None): "250.00"}
    once = dict.fromkeys(["settled_by_hand", "approved_by_its_editor", "denied", "reversed"], 1)
    assert {kind: n for kind, n in new["exceptions"].items() if n} == once | {"edited": 2}
    voters = {voter["actor"]: (voter["approved"], voter["refused"]) for voter in new["voters"]}
    assert voters == {story.approver.id: (1, 0), year_end.editor.id: (1, 1)}
    # A doubt is an exception for as long as it is open.
    between = str(Period.of(**year_end.old).end)
    assert api.get("/register", since=between, until=between)["exceptions"]["in_doubt"] == 1


def test_every_figure_leads_to_as_many_rows(year_end):
    client, api, seen = signed_in("auditor"), Api.holding("auditor"), 0
    for days in (year_end.old, year_end.new, {"since": year_end.old["since"]}):
        page = client.get("/audit/", days).text
        for link, count in re.findall(r'href="(/audit/calls/[^"]+)">(\d+)<', page):
            listed = client.get(link := html.unescape(link))
            assert listed.text.count('href="/intents/') - page.count('href="/intents/') == int(
                count
            )
            assert f'id="count">{count} call' in listed.text
            seen += 1
    assert seen > 30
    ids = [call["id"] for call in api.all("/register/calls", limit=2, **year_end.old)]
    assert (
        ids == [call["id"] for call in api.all("/intents", **year_end.old)][::-1] and len(ids) == 5
    )
    assert not set(ids) & {call["id"] for call in api.all("/intents", since=year_end.new["since"])}
    page = client.get("/intents/", {"status": "all", **year_end.old})
    assert page.text.count("data-row") == 5


def test_exports_follow_the_same_rule_and_give_real_json(year_end):
    old, new = (Bundle.of(start=d["since"], end=d["until"]) for d in (year_end.old, year_end.new))
    assert old.findings() == new.findings() == []
    late, story = str(year_end.story.pending.intent.id), year_end.story
    before = {row["intent"]: row for row in rows_of(old, "effects.csv")}
    states = Api.holding("auditor").all("/register/calls", **year_end.old)
    assert [row["outcome"].replace("awaiting_approval", "open") for row in before.values()] == [
        call["state"] for call in states
    ]
    row = before[late]
    assert (row["outcome"], row["approved_by"], row["edited_by"]) == ("awaiting_approval", "", "")
    assert (row["arguments.amount"], json.loads(row["result"])) == ("250.00", None)
    assert not before.keys() & {row["intent"] for row in rows_of(new, "effects.csv")}

    [row] = [row for row in rows_of(new, "earlier.csv") if row["intent"] == late]
    amounts = [
        json.loads(row[c], parse_float=Decimal)["amount"]
        for c in ("requested_arguments", "arguments")
    ]
    assert amounts == [Decimal("250.00"), Decimal("199.99")]
    assert (row["outcome"], row["edited_by"]) == ("succeeded", name_of(year_end.editor))
    assert row["edited_at_utc"] <= row["approved_at_utc"] <= row["outcome_at_utc"]
    assert row["edited_at_utc"] > year_end.new["since"]
    [child] = [row for row in new.records("effects.jsonl") if row["started_by"].startswith("task:")]
    assert child["requested_by"] == [name_of(year_end.asker)]
    page = new["report.html"].decode()
    for said in (
        "Less postage.",
        f", for {name_of(year_end.asker)}",
        "It bounced.",
        "Earlier calls",
    ):
        assert said in page
    assert f"{name_of(story.approver)}<small><time>{row['approved_at_utc']}" in page
    once = dict.fromkeys(["settled by hand", "approved by its editor", "denied", "reversed"], 1)
    assert {k: n for k, n in new.verdict().counts.items() if k != "silent"} == once | {"edited": 2}


def test_an_auditor_of_one_agent_sees_only_that_one(year_end):
    other = paid(unique("other"), money(5))
    api = Api.holding("auditor", agents=[year_end.agent])
    catch_up(), until(lambda: not reports.events_behind(), "the register")
    assert {line["agent"] for line in api.get("/register", **year_end.new)["lines"]} == {
        year_end.agent
    }
    assert {call["agent"] for call in api.all("/register/calls", **year_end.new)} == {
        year_end.agent
    }
    api.refused(400, "unknown_agent", "GET", "/register", agent=other.row.agent)
    api.refused(400, "invalid_cursor", "GET", "/register/calls", cursor=str(other.intent.id))
    api.refused(400, "invalid_parameter", "GET", "/register/calls", figure="approved_by")
    for days in (
        {"since": "31.12.2026"},
        {"until": "9999-12-31"},
        {"since": "2026-02-02", "until": "2026-02-01"},
    ):
        for path in ("/register", "/intents"):
            api.refused(400, "invalid_period", "GET", path, **days)
        assert "The period" in words(signed_in("auditor").get("/audit/", days))


def test_an_auditor_goes_from_a_month_to_an_exception_its_call_and_an_export(year_end, chromium):
    tab = Tab(chromium, year_end.own.commands.web().url)
    page = tab.page
    tab.sign_in("auditor")
    page.goto("/audit/")
    page.get_by_label("First day").fill(year_end.new["since"])
    page.get_by_label("Last day").fill(year_end.new["until"])
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#earlier")).to_contain_text("199.99")
    expect(page.locator("#voters")).to_contain_text(name_of(year_end.editor))
    page.locator("#exceptions tr", has_text="Reversed").get_by_role("link", name="1").click()
    expect(page.locator("#rows tbody tr")).to_have_count(1)
    page.locator("#rows tbody a").click()
    expect(page.locator("#reversal")).to_contain_text("It bounced.")
    page.go_back()
    page.get_by_role("link", name="Register", exact=True).click()
    page.get_by_role("link", name="Export this period").click()
    expect(page.get_by_label("First day")).to_have_value(year_end.new["since"])
    tab.close()


def test_settling_all_that_match_keeps_to_the_lists_period(story, own):
    client, sent = signed_in("operator"), {"action": "fail", "all": "on"}
    assert str(story.doubted.intent.id) in client.post("/intents/bulk/", sent).text
    assert "None of those" in words(client.post("/intents/bulk/", sent | {"until": "2020-01-01"}))
