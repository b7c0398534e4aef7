"""What a match finds, and what becomes of it in the ledger."""

import hashlib
import zipfile
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from ledger import verify
from ledger.access.actors import COMMAND_LINE
from ledger.erasure import holds, requests, retention
from ledger.errors import Conflict, Forbidden, Invalid
from ledger.format.events import Damaged
from ledger.models import Difference, Task
from ledger.statements import AGENT, differences, matches, presenting, suggesting, summaries
from ledger.store import clock
from tests.support.books import Books, add_call, day
from tests.support.ledgers import pass_days, rolled_back
from tests.support.tasks import actor, tamper
from tests.support.waiting import unique
from workers import actions


@pytest.fixture
def books(ledger):
    return Books()


def shown(match):
    rows = Difference.objects.filter(task=match.id).order_by("seq", "number")
    return presenting.recorded(COMMAND_LINE, list(rows))


def unexplained(books):
    return differences.unexplained(COMMAND_LINE).filter(tool=books.tool)


def test_each_reference_lands_in_one_list(books):
    for id, amount in [("same", Decimal("250.00")), ("off", 10.1), ("twice", 5), ("absent", 1)]:
        books.call(id, amount)
    books.call("doubt", 99), books.call("fail", 3)
    rows = ["same,-250", "off,10.1000000000000000000000000000001", "twice,5", "twice,5", "new,7"]
    match, found = books.match(*rows)
    assert {kind: [line.reference for line in lines] for kind, lines in found.lines.items()} == {
        "matched": ["same"],
        "differing": ["off"],
        "duplicated": ["twice"],
        "only_in_statement": ["new"],
        "only_in_ledger": ["absent"],
    }
    content = "\n".join(["source_id,gross", *rows]).encode()
    assert match.facts.file == hashlib.sha256(content).hexdigest()
    assert [line["reference"] for line in shown(match)] == ["off", "twice", "new", "absent"]
    verify.check_task(match.id)


def test_keys_cents_currencies_and_filters(books):
    paid, other = books.call("a", 1250, currency="eur"), books.call("b", 100, currency="usd")
    failed = books.call("fail", 300, currency="eur")
    outcome = books.outcome(
        f"{str(paid.id).upper()},12.50,EUR,Refund",
        f"{other.id},1.00,EUR,refund",
        f"{failed.id},3.00,EUR,refund",
        ",4.00,EUR,refund",
        "po_1,oops,EUR,payout",
        header="memo,gross,ccy,type",
        reference="memo=call.key",
        scale="100",
        currency="ccy=currency",
        where=("type=refund",),
    )
    expected = {paid.id: "matched", other.id: "currency", failed.id: "not_done", "": "no_call"}
    assert outcome == {str(key): why for key, why in expected.items()}


def test_the_edges_of_the_period(books):
    books.call("late", 1), books.call("next", 2)
    dated = {"header": "source_id,gross,day", "date": "day"}
    rows = [f"late,1,{day(1)}", f"future,3,{day(1)}", f"stray,4,{day()}"]
    outcome = books.outcome(*rows, since=day(-30), until=day(), **dated)
    assert outcome == {"late": "matched", "next": "near_the_end", "stray": "no_call"}
    # The next statement has a call of the day before its period, which clears that difference.
    assert books.outcome("next,2", since=day(1), until=day(30)) == {"next": "matched"}
    assert [row.kind for row in unexplained(books)] == ["only_in_statement"]
    tomorrow = clock.now() + timedelta(days=1)
    assert not differences.unexplained(COMMAND_LINE, since=tomorrow).filter(tool=books.tool)


def test_last_months_call_does_not_hide_its_second_payment(books):
    call = books.call("a", 1)
    match, _ = books.match("a,1", until=day(14))
    assert summaries.agreed(match.id, match.facts) == [call.id]
    assert books.outcome("a,1", since=day(15)) == {"a": "no_call"}


@pytest.mark.parametrize("order", [1, -1], ids=["in order", "the later period first"])
def test_a_call_near_the_edge_accounts_for_one_payment_only(books, order):
    books.call("a", 1)
    periods = [{"since": day(-30), "until": day(1)}, {"since": day(2), "until": day(30)}]
    first, second = periods[::order]
    assert books.outcome("a,1", **first) == {"a": "matched"}
    assert books.outcome("a,1", **second) == {"a": "matched"}  # The same file has the same row.
    assert books.outcome("a,1.00", **second) == {"a": "shown_elsewhere"}
    assert [row.kind for row in unexplained(books)] == ["duplicated"]


def test_a_call_that_was_booked_late_still_matches_when_its_statement_is_saved_again(books):
    books.call("a", 1)
    assert books.outcome("b,1", since=day(-30), until=day(1))["a"] != "matched"
    for row in ("a,1", "a,1.00"):
        assert books.outcome(row, since=day(2), until=day(30)) == {"a": "matched"}


def test_a_dated_row_of_the_last_statement_is_no_second_payment(books):
    books.call("a", 1), books.match("a,1", until=day(1))
    given = {"header": "source_id,gross,day", "date": "day", "since": day(2)}
    assert books.outcome(f"a,1,{day()}", **given) == {}
    assert books.outcome(f"a,1,{day(3)}", **given) == {"a": "shown_elsewhere"}


def test_dates_that_a_spreadsheet_saved_as_numbers_choose_the_rows(books):
    books.call("fail", 1)
    given = {"header": "source_id,gross,day", "date": "day"}
    for march in (46082, 44620):  # The first of March 2026, counted from each epoch.
        rows = f"before,1,{march - 1}.9", f"within,1,{march}.5", f"after,1,{march + 31}"
        outcome = books.outcome(*rows, since="2026-03-01", until="2026-03-31", **given)
        assert outcome == {"within": "no_call"}


def test_a_reversed_call_may_be_absent_or_come_back(books):
    for id in ("absent", "back", "stands", "twice"):
        actions.reverse(COMMAND_LINE, books.call(id, 5).id, "It bounced.")
    outcome = books.outcome("back,-5", "back,5", "stands,-5", "twice,-5", "twice,-5")
    assert outcome == {"back": "matched", "stands": "reversed", "twice": "count"}


def test_matching_again_doubles_nothing_and_reopens_nothing(books):
    books.call("a", 1)
    first, _ = books.match("x,1", "y,2", ",3", ",3")
    assert unexplained(books).count() == 5
    differences.explain(COMMAND_LINE, shown(first)[0]["id"], "Made by phone.")
    second, _ = books.match(",3", "y,2.00", "x,1", ",3", "z,9")
    assert unexplained(books).count() == 5 == differences.open_in(COMMAND_LINE, second.id).count()
    lines = {line["reference"]: line for line in shown(second)}
    assert lines["x"]["explanation"] == "Made by phone."
    with pytest.raises(Conflict, match="nothing left"):
        differences.explain(COMMAND_LINE, lines["x"]["id"], "Again.")
    differences.explain(COMMAND_LINE, lines["y"]["id"], "From the second match.")
    assert differences.open_in(COMMAND_LINE, first.id).count() == 3
    verify.check_task(first.id)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"amount": "gross=total"}, "has a field 'total'. Use: call.key, amount, result.id"),
        ({"reference": "source_id"}, "as in source_id=result.id"),
        ({"scale": "2"}, "power of ten"),
        ({"where": ("source_id=nothing",)}, "leave out every row"),
        ({"since": "yesterday"}, "Write a day"),
    ],
)
def test_a_mistaken_choice_records_nothing(books, given, said):
    books.call("a", 1)
    with pytest.raises(Invalid, match=said):
        books.match("a,2", **given)
    assert not unexplained(books)


def test_it_needs_a_role_that_reaches_every_call(books):
    books.call("a", 1), books.match("a,1")
    stranger = Books()
    stranger.tool = books.tool
    stranger.call("b", 2)
    for roles, agents in [("viewer", []), ("approver", []), ("auditor", [books.idle.agent])]:
        with pytest.raises(Forbidden):
            books.match("a,1", by=actor(roles, agents=agents))
    with pytest.raises(Forbidden, match=stranger.idle.agent):
        books.match("a,1", by=actor("auditor", agents=[AGENT, books.idle.agent]))
    match, _ = books.match("a,1", "b,3")
    [line] = presenting.recorded(
        actor("auditor", agents=[AGENT]), list(Difference.objects.filter(task=match.id))
    )
    assert line["ledger"] == []


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM ledger_intent",
        "UPDATE ledger_intent SET tool = 'other'",
        "UPDATE ledger_intent SET status = 'reversed'",
        "UPDATE ledger_intent SET status = 'failed', result = NULL",
        "UPDATE ledger_intent SET status_at = status_at - interval '99 days'",
    ],
)
def test_a_changed_row_cannot_hide_a_call(books, change):
    books.call("a", 1)
    hidden = books.call("hidden", 2)
    with rolled_back():
        tamper(f"{change} WHERE id = %s", hidden.id)
        assert books.outcome("a,1", since=day(-1)) == {"a": "matched", "hidden": "no_row"}


def test_a_changed_row_cannot_account_for_a_payment(books):
    books.call("a", 1)
    other, doubt = Books().call("stray", 2), books.call("doubt", 3)
    with rolled_back():
        tamper("UPDATE ledger_intent SET tool = %s WHERE id = %s", books.tool, other.id)
        tamper("UPDATE ledger_intent SET status = 'failed' WHERE id = %s", doubt.id)
        outcome = books.outcome("a,1", "stray,2", "lost,3")
        assert outcome == {"a": "matched", "stray": "no_call", "lost": "like_a_doubt"}


def test_an_altered_event_stops_the_match(books):
    call = books.call("a", 1)
    with rolled_back():
        sql = "UPDATE ledger_event SET salt = tag WHERE chain = %s AND seq = %s"
        tamper(sql, call.task, call.seq)
        with pytest.raises(Damaged, match=f"{call.task}, event {call.seq}"):
            books.match("a,1")


def test_other_calls_of_the_same_task_are_left_out(books):
    def work(draft):
        for tool, id in [(books.tool, "a"), (f"{books.tool}_2", "b"), (books.tool, "c")]:
            add_call(draft, tool, {"amount": 1}, {"id": id})

    books.idle.write(work)
    assert books.outcome("a,1", "b,1", "c,1") == {"a": "matched", "b": "no_call", "c": "matched"}


def erase(task=None, subject=None):
    digest = requests.preview(COMMAND_LINE, task, subject).digest
    requests.erase(COMMAND_LINE, "Request 17", digest, task, subject)


def test_erasure_takes_a_subjects_rows_or_the_whole_match(books):
    subject = f"{unique('customer')}@example.org"
    call = books.call("theirs", 1, subject)
    books.call("other", 1)
    match, _ = books.match("theirs,2", "other,2", f"{subject},3")
    hold = holds.place(COMMAND_LINE, "A dispute.", task=match.id)
    with pytest.raises(Conflict, match="legal hold"):
        erase(subject=subject)
    holds.release(COMMAND_LINE, hold.facts.hold, "Over.")
    erase(subject=subject)
    assert [line["reference"] for line in shown(match)] == [None, "other", None]
    assert shown(match)[0]["ledger"][0]["amount"] is None
    again = books.outcome(f"theirs,1,{call.id}", "other,1,", header="source_id,gross,key")
    assert again == {"theirs": "erased", "other": "matched"}
    erase(match.id)
    assert [line["erased"] for line in shown(match)] == [True] * 3
    assert matches.get(COMMAND_LINE, match.id).name is None
    verify.check_task(match.id)


def test_retention_erases_it(books):
    books.call("a", 1)
    match, _ = books.match("a,2")
    with rolled_back():
        retention.set_period(COMMAND_LINE, AGENT, 30)
        pass_days(31)
        sweep = retention.Sweep("command")
        while sweep():
            pass
        assert Task.objects.get(id=match.id).erased_at
    pass_days(0)


def test_it_is_exported_and_an_altered_row_is_found(books, commands, tmp_path):
    books.call("a", 1)
    match, _ = books.match("a,1", "behind_the_back,2", "<b>bold,3")
    differences.explain(COMMAND_LINE, shown(match)[0]["id"], "Made by <i>phone.")
    done = commands.run("export", tmp_path / "out.zip", "--task", match.id)
    assert done.returncode == 0, done.stdout + done.stderr
    with zipfile.ZipFile(tmp_path / "out.zip") as bundle:
        assert match.facts.file in bundle.read("bodies.jsonl").decode()
        assert "behind_the_back" in bundle.read("parts.jsonl").decode()
        report = bundle.read("report.html").decode()
    assert f"december.csv, with 3 rows and SHA-256 {match.facts.file}" in report
    assert "1 matched, 0 differing, 0 duplicated, 2 only in statement, 0 only in ledger" in report
    assert "behind_the_back: 2 in row 3" in report and "Made by &lt;i&gt;phone." in report
    assert "&lt;b&gt;bold: 3 in row 4</td><td>No call</td><td>Unexplained" in report
    flip = "UPDATE ledger_difference SET open = NOT open WHERE task = %s"
    tamper(flip, match.id)
    with pytest.raises(Damaged, match="difference table"):
        verify.check_task(match.id)
    tamper(flip, match.id)


def test_the_likely_choices_are_offered_and_then_remembered(books):
    ids = [unique("re") for _ in range(3)]
    for number, id in enumerate(ids, 1):
        books.call(id, number * 1250, quantity=number)
    header = f"{unique('txn')},Fee,Net amount"
    rows = [f"{id},0.30,{number * 12.5:.2f}" for number, id in enumerate(ids, 1)]
    content, column = "\n".join([header, *rows]).encode(), header.partition(",")[0]
    offer = suggesting.suggest(COMMAND_LINE, content)
    likely = books.choices(reference=f"{column}=result.id", amount="Net amount=amount", scale="100")
    assert (offer.choices, offer.is_remembered) == (likely, False)
    chosen = replace(likely, where=("Fee!=0",))
    matches.match(COMMAND_LINE, "a.csv", content, replace(chosen, since=day()))
    offer = suggesting.suggest(COMMAND_LINE, content)
    assert (offer.choices, offer.is_remembered) == (chosen, True)
