"""The demo's stories, played through the API. Effects are counted in the shop's own books."""

import hashlib
import re
import signal
import sqlite3
import zipfile
from contextlib import closing

import httpx
import pytest
from playwright.sync_api import expect

from console.demo.shop.books import FIELDS
from console.demo.shop.orders import order_for
from console.demo.tour import FIRST_TICKETS
from console.http import address
from tests.console.cli.support import Site
from tests.support.browser import Tab
from tests.support.processes import is_running
from tests.support.waiting import until

pytestmark = pytest.mark.slow

COUNTED = {
    "refunds": "amount",
    "tickets": "status",
    "messages": "text",
    "articles": "text",
    "reservations": "held",
    "purchases": "supplier",
}


class Demo(Site):
    def open(self):
        self.greeting = self.launch("demo").output
        self.shop_url = re.search(r"books.*(http://\S+)/\n", self.greeting)[1]
        if not self.token:
            self.sign_in()
        oldest_first = reversed(self.api("tasks?agent=support")["results"])
        tickets = [*FIRST_TICKETS, "1009", "1010", "1011", "1012", "1013", "1002 again"]
        self.tasks = dict(zip(tickets, [task["id"] for task in oldest_first], strict=True))

    def booked(self, book, ticket):
        about, column = FIELDS[book][0], COUNTED[book]
        with closing(sqlite3.connect(self.home / "shop.sqlite3")) as books:
            rows = books.execute(f"SELECT {column} FROM {book} WHERE {about} = ?", [ticket])
            return [value for (value,) in rows]

    def shop(self, path, body=None):
        method = "GET" if body is None else "POST"
        return httpx.request(method, self.shop_url + path, json=body, trust_env=False)

    def notices(self):
        return [notice["text"] for notice in self.shop("/notices").json()]

    def events(self, task):
        return [event["type"] for event in self.api(f"tasks/{task}/events?limit=200")["results"]]

    def only(self, kind, status, task):
        [row] = until(lambda: self.api(f"{kind}?status={status}&task={task}")["results"], status)
        return row

    def case(self, agent, key):
        return until(lambda: self.api(f"tasks?agent={agent}&key={key}")["results"], key)[-1]["id"]

    def records(self, task, type, times=1):
        until(lambda: self.events(task).count(type) >= times, f"{times} of {type}")

    def decide(self, task, decision):
        approval = self.only("approvals", "pending", task)
        vote = {"digest": approval["digest"], "reason": "Checked the order."}
        self.api(f"approvals/{approval['id']}/{decision}", vote)

    def resolve(self, task, verdict):
        intent = self.only("intents", "in_doubt", task)
        body = {"attempt": intent["attempt"], "verdict": verdict, "reason": "Read the books."}
        self.api(f"intents/{intent['id']}/resolve", body)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    dead_proxy = dict.fromkeys(("http_proxy", "all_proxy"), "http://127.0.0.1:0") | {"no_proxy": ""}
    with Demo(tmp_path_factory.mktemp("demo"), **dead_proxy) as demo:
        demo.open()
        yield demo


@pytest.mark.parametrize(("ticket", "amount"), [("1001", "42.00"), ("1002", "64.95")])
def test_small_refunds_complete_by_themselves(demo, ticket, amount):
    demo.reaches(demo.tasks[ticket], "completed")
    assert demo.booked("refunds", ticket) == [amount]
    assert demo.booked("tickets", ticket) == ["refunded"]
    assert len(demo.booked("messages", ticket)) == 1


def test_one_task_has_been_recovered_by_readback(demo):
    demo.reaches(task := demo.tasks["1004"], "completed")
    assert {"lease.lost", "readback.answered"} <= set(demo.events(task))
    assert demo.booked("refunds", "1004") == ["89.00"]


def test_the_approved_refund_loses_its_worker_and_pays_once(demo):
    assert "approve ticket 1007" in demo.greeting
    assert demo.booked("refunds", "1007") == []
    children = demo.part("worker").children()
    request = demo.only("approvals", "pending", task := demo.tasks["1007"])
    assert (request["ruling"]["policy"], request["ruling"]["rule"]) == (1, "large-refund")
    assert request["summary"] == "Refund 250.00 for ticket 1007"
    assert request["before"] == {"order_total": "250.00", "already_refunded": "0.00"}
    demo.decide(task, "approve")
    demo.reaches(task, "completed")
    story = ["approval.granted", "lease.lost", "attempt.doubted", "readback.answered"]
    assert [type for type in demo.events(task) if type in story] == story
    assert not all(map(is_running, children))
    assert demo.booked("refunds", "1007") == ["250.00"]
    assert demo.api(f"intents/{request['intent']}")["verification"] == "passed"


def test_the_largest_refund_needs_a_signed_vote(demo):
    assert "ticket 1013's refund needs a signed vote" in demo.greeting
    request = demo.only("approvals", "pending", demo.tasks["1013"])
    assert (request["signed"], request["ruling"]["rule"]) == (True, "signed-refund")
    with pytest.raises(AssertionError, match="passkey_required"):
        demo.decide(demo.tasks["1013"], "approve")
    assert demo.booked("refunds", "1013") == []


def test_the_message_in_doubt_is_in_the_books_and_a_verdict_finishes_it(demo):
    assert "We have refunded 28.00" in demo.shop("/").text
    demo.resolve(demo.tasks["1005"], "happened")
    demo.reaches(demo.tasks["1005"], "completed")
    assert demo.booked("refunds", "1005") == ["28.00"]
    assert len(demo.booked("messages", "1005")) == 1


def test_the_hung_task_can_be_killed_and_its_call_settled(demo):
    task = demo.tasks["1006"]
    assert demo.only("intents", "in_flight", task)["tool"] == "update_ticket"
    demo.api(f"tasks/{task}/kill", {"reason": "It hangs."})
    demo.resolve(task, "fail")
    demo.reaches(task, "killed")
    assert (demo.booked("refunds", "1006"), demo.booked("tickets", "1006")) == (["74.50"], [])


def test_an_unclear_ticket_is_refunded_by_the_answer_to_its_question(demo):
    question = demo.only("questions", "pending", task := demo.tasks["1009"])
    demo.api(f"questions/{question['id']}/answer", {"value": "damaged"})
    demo.reaches(task, "completed")
    assert demo.booked("refunds", "1009") == ["32.00"]


def test_neither_a_rejected_refund_nor_a_refused_one_is_paid(demo):
    assert "signed for" in demo.reaches(demo.tasks["1010"], "completed")["result"]["declined"]
    demo.reaches(demo.tasks["1011"], "failed")
    assert demo.booked("refunds", "1010") == demo.booked("refunds", "1011") == []


def test_a_call_that_is_safe_to_repeat_is_sent_again_when_its_reply_is_lost(demo):
    demo.reaches(task := demo.tasks["1012"], "completed")
    attempts = {
        call["tool"]: call["attempt"] for call in demo.api(f"intents?task={task}")["results"]
    }
    assert attempts == {"refund": 1, "update_ticket": 2, "notify": 1}
    assert demo.booked("refunds", "1012") == ["47.50"]


def test_a_ticket_that_comes_twice_is_refunded_once(demo):
    first, second = (demo.reaches(demo.tasks[name], "completed") for name in ("1002", "1002 again"))
    assert first["result"] == second["result"]
    assert demo.booked("refunds", "1002") == ["64.95"]


def test_the_shop_is_told_of_what_needs_a_person(demo):
    until(lambda: any("refund" in text for text in demo.notices()), "a notice of the request")


def test_any_other_ticket_is_refunded_once_and_shown_as_text(demo):
    tickets = (f"<b>é/{number}&'" for number in range(100))
    ticket = next(ticket for ticket in tickets if order_for(ticket).problem == "late")
    tasks = [demo.start_task("support", ticket=ticket) for _ in range(2)]
    first, second = (demo.reaches(task, "completed")["result"] for task in tasks)
    assert first == second
    assert len(demo.booked("refunds", ticket)) == len(demo.booked("messages", ticket)) == 1
    assert "&lt;b&gt;é/" in demo.shop("/").text
    assert "<b>" not in demo.shop("/").text


def test_an_auditors_month_end_finds_the_refund_that_no_agent_made(demo, chromium, tmp_path):
    for ticket in ("1002", "1004", "1012"):
        demo.reaches(demo.tasks[ticket], "completed")
    demo.reaches(demo.tasks["1011"], "failed")
    demo.records(demo.tasks["1003"], "parts.erased")
    tab = Tab(chromium, demo.url)
    page = tab.page
    page.goto(demo.shop_url)
    tab.expect_errors("404")  # The shop has no icon.
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the statement").click()
    download.value.save_as(statement := tmp_path / "statement.csv")

    page.goto(demo.run("user", "add", "month-end", "--role", "auditor").stdout.split()[0])
    for box in page.locator("input[type=password]").all():
        box.fill("a long enough password")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Audit", exact=True).click()
    page.get_by_role("link", name="Statements", exact=True).click()
    page.get_by_label("File").set_input_files(statement)
    likely = {"tool": "refund", "reference_column": "source_id", "reference_field": "result"}
    for name, value in (likely | {"amount_column": "gross", "amount_field": "amount"}).items():
        expect(page.locator(f"#{name}")).to_have_value(value)
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#preview")).to_contain_text("Only in statement: 1. Only in ledger: 0.")
    page.get_by_role("button", name="Match and record").click()

    # The call of ticket 1003 has been erased, so nothing can say that its amount agrees.
    expect(page.locator("#lines")).to_contain_text("payloads were erased")
    page.get_by_label("Why the two sides differ").fill("Erased at the customer's request.")
    page.get_by_role("button", name="Explain 1 difference").click()
    page.get_by_role("link", name="Counterfoil", exact=True).click()
    page.get_by_role("link", name="Explain", exact=True).click()
    expect(page.locator("#stated")).to_contain_text("-75.00")
    expect(page.locator("#sent")).to_contain_text("No call")
    page.get_by_label("Why the two sides differ").fill("The shop's staff made it, by phone.")
    page.get_by_role("button", name="Explain it").click()
    expect(page.locator("h1")).to_contain_text("Explained")

    page.get_by_role("main").get_by_role("link", name="Statements", exact=True).click()
    page.get_by_label("File").set_input_files(statement)
    expect(page.locator("#remembered")).to_be_visible()
    page.get_by_role("button", name="Match and record").click()
    expect(page.locator("h1")).to_contain_text("Explained")
    tab.close()

    bundle = tmp_path / "month.zip"
    assert demo.run("export", str(bundle)).returncode == 0
    assert demo.run("verify", str(bundle), "--key", demo.run("key").stdout.strip()).returncode == 0
    with zipfile.ZipFile(bundle) as files:
        assert hashlib.sha256(statement.read_bytes()).hexdigest().encode() in files.read(
            "bodies.jsonl"
        )
        assert b"made it, by phone" in files.read("parts.jsonl")


def test_the_shop_pays_a_repeat_again(demo):
    refund = {"ticket": "by hand", "charge": "ch_1", "amount": "1.00", "reference": "same"}
    for _ in range(2):
        demo.shop("/refunds", refund).raise_for_status()
    assert demo.booked("refunds", "by hand") == ["1.00", "1.00"]
    assert demo.shop("/refunds", {**refund, "amount": 1}).status_code == 400


def test_an_article_is_sent_back_twice_loses_its_worker_and_is_published_once(demo):
    task = demo.reaches(demo.case("article", "lost-parcels"), "completed")
    story = [*["approval.returned"] * 2, "approval.granted", "lease.lost", "readback.answered"]
    assert [type for type in demo.events(task["id"]) if type in story] == story
    [text] = demo.booked("articles", "lost-parcels")
    assert ("five working days" in text, "help@example.org" in text) == (True, True)
    assert task["stage"] == "published"


def test_the_other_article_waits_in_its_third_round(demo):
    demo.records(task := demo.case("article", "late-parcels"), "approval.requested", 3)
    assert demo.booked("articles", "late-parcels") == []
    demo.decide(task, "approve")
    demo.reaches(task, "completed")
    assert len(demo.booked("articles", "late-parcels")) == 1


def test_a_purchase_loses_its_worker_and_is_ordered_once_however_often_it_is_asked_for(demo):
    task = demo.reaches(demo.case("ordering", "PR-1"), "completed")
    story = ["question.answered", "approval.advanced", "approval.granted", "lease.lost"]
    assert [type for type in demo.events(task["id"]) if type in story] == story
    again = demo.start_task("inventory", requisition="PR-1", part="bearings", quantity=240)
    demo.reaches(again, "completed")
    repeat = demo.reaches(demo.api("tasks?agent=ordering")["results"][0]["id"], "completed")
    assert repeat["result"] == {"already_ordered": task["result"]["ordered"]}
    assert demo.booked("purchases", "PR-1/bearings") == ["south"]


def test_articles_and_purchases_are_found_by_the_people_whom_they_are_about(demo):
    demo.case("ordering", "PR-1")
    for subject, agents in [("writer", {"article"}), ("foreman", {"inventory", "ordering"})]:
        found = demo.api(f"tasks?subject={subject}@example.org")["results"]
        assert {task["agent"] for task in found} == agents


def test_a_cancelled_purchase_releases_its_parts(demo):
    demo.records(task := demo.case("ordering", "PR-2"), "approval.advanced")
    assert demo.booked("reservations", "PR-2/belts") not in ([], ["0"])
    demo.api(f"tasks/{task}/cancel", {"reason": "We found some."})
    demo.reaches(task, "cancelled")
    assert demo.booked("reservations", "PR-2/belts") == ["0"]
    assert demo.booked("purchases", "PR-2/belts") == []
    assert demo.only("questions", "pending", demo.case("ordering", "PR-3"))["answer_schema"]["enum"]


def test_a_scripted_model_holds_a_conversation(demo):
    [task] = demo.api("tasks?agent=assistant")["results"]
    demo.reaches(task["id"], "completed")
    assert demo.events(task["id"]).count("model.replied") == 3
    assert len(demo.booked("messages", "1008")) == 1


def test_the_shop_is_served_over_mcp(demo):
    request = until(lambda: demo.api("approvals?agent=shop")["results"], "the sample call")[0]
    assert (request["tool"], demo.booked("refunds", "3002")) == ("shop.refund_order", [])
    demo.decide(request["task"], "approve")
    demo.reaches(request["task"], "completed")
    until(lambda: demo.booked("refunds", "3001"), "the smaller refund")
    assert demo.booked("refunds", "3001") + demo.booked("refunds", "3002") == ["15.00", "120.00"]


def test_the_admins_and_auditors_pages_have_something_on_them(demo):
    demo.run("user", "grant", "operator", "--role", "auditor")

    def listed(things):
        return demo.api(things)["results"]

    def have_succeeded():
        done = [{job["status"] for job in listed(jobs)} for jobs in ("exports", "checks")]
        return done == [{"succeeded"}] * 2

    until(lambda: have_succeeded() and listed("holds"), "the paperwork")
    assert [len(listed(things)) for things in ("holds", "erasures", "schedules")] == [1, 1, 1]
    assert "parts.erased" in demo.events(demo.tasks["1003"])
    assert "result.judged" in demo.events(demo.tasks["1001"])


def test_an_interrupted_demo_seeds_once_and_picks_up_where_it_was(tmp_path):
    with Demo(tmp_path) as demo:
        first = demo.begin("demo")
        first.until(lambda: demo.part("worker"), "the worker")
        demo.part("console.demo.shop").suspend()  # So that no effect is left in doubt.
        first.until(lambda: "Running the sample tasks" in first.output, "seeding to begin")
        first.stop(signal.SIGKILL)
        demo.assert_nothing_is_left()

        demo.open()
        tasks, hung = demo.tasks, demo.tasks["1006"]
        attempt = demo.only("intents", "in_flight", hung)["attempt"]
        until(lambda: demo.booked("messages", "1005"), "the rest of the seeding")
        demo.decide(tasks["1007"], "reject")
        assert demo.reaches(tasks["1007"], "completed")["result"] == {
            "declined": "Checked the order."
        }
        assert demo.launcher.stop(signal.SIGINT) == 0
        assert demo.processes() == []
        demo.assert_nothing_is_left()

        demo.open()
        assert demo.tasks == tasks
        assert "1007" not in demo.greeting
        assert "ticket 1006, hangs" in demo.greeting
        assert demo.only("intents", "in_flight", hung)["attempt"] == attempt + 1
        demo.reaches(tasks["1004"], "completed")
        assert [len(demo.booked("refunds", ticket)) for ticket in FIRST_TICKETS] == [1] * 6 + [0]
        told = len(demo.notices())
        demo.start_task("support", ticket="1009")
        until(lambda: len(demo.notices()) > told, "a notice at the shop's new address")

        shop = demo.part("console.demo.shop")
        shop.kill()
        until(lambda: demo.part("console.demo.shop") not in (None, shop), "a new shop")
        until(lambda: address.answers(httpx.URL(demo.shop_url).port, "/"), "its old address")
        assert demo.shop("/refunds?ticket=1001").json()[0]["amount"] == "42.00"

        # This request would get a worker's child killed. From anyone else, it is only answered.
        children = demo.part("worker").children()
        refund = {"ticket": "1007", "charge": "ch_1007", "amount": "1.00", "reference": "by hand"}
        assert demo.shop("/refunds", refund).status_code == 200
        assert all(map(is_running, children))

        demo.launcher.stop(signal.SIGKILL)
        demo.assert_nothing_is_left()
