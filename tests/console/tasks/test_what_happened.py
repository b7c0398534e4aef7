"""In a browser, a task's pages say what happened, when it did, and in that order."""

from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

from console.tasks import spans
from ledger.access.actors import COMMAND_LINE
from ledger.format import facts as f
from ledger.store import clock
from tests.support.api import Api
from tests.support.signed_in import signed_in, words
from tests.support.tasks import Run
from tests.support.waiting import unique, until
from workers import actions
from workers.models import Share

pytestmark = pytest.mark.slow


def test_a_hung_task_is_not_cancelled_and_its_kill_comes_before_the_verdict(
    tab, shop, target, order
):
    page, hold = tab.page, target.hold(order, "after_effect")
    hung, waiting = shop.start(order), shop.start(unique("order"), "gated")
    assert hold.pid and waiting.pending_approval()
    tab.sign_in("operator")
    page.goto(f"/tasks/bulk/?action=cancel&task={hung.id}&task={waiting.id}")
    page.get_by_label("Reason").fill("The customer withdrew.")
    page.get_by_role("button", name="Cancel 2 tasks").click()
    expect(page.locator("h1")).to_have_text("1 of 2 tasks cancelled")
    expect(page.locator("#unfinished")).to_contain_text("1 task is still being cancelled")
    assert (hung.row.status, waiting.row.status) == ("running", "cancelled")

    page.get_by_role("link", name="Kill what is still running").click()
    page.get_by_label("Reason").fill("It hangs.")
    page.get_by_role("button", name="Kill 1 task").click()
    expect(page.locator("h1")).to_have_text("1 of 1 task killed")
    actions.resolve(COMMAND_LINE, hung.left_to_a_person().id, 1, "fail", "Not in the books.")

    page.goto(f"/tasks/{hung.id}/")
    ids = page.locator("#timeline [id^=event-]").evaluate_all("all => all.map((li) => li.id)")
    assert ids == [f"event-{seq}" for seq in range(1, len(ids) + 1)]
    assert len(ids) >= hung.events("intent.resolved")[0].header.seq
    # The time until the kill was spent in flight. Only what followed it is painted as doubt.
    sent, doubt = (page.locator(f".track rect.is-{name}") for name in ("no_outcome", "in_doubt"))
    fill = "(bar) => getComputedStyle(bar).fill"
    assert sent.evaluate(fill) != doubt.evaluate(fill)
    expect(page.locator("#waterfall .key")).to_contain_text("In flight, with no outcome")


def test_cancelling_says_when_the_task_has_not_ended(idle):
    waiting = idle.doubt().task
    body = {"action": "cancel", "tasks": [str(waiting), str(idle.start().id)], "reason": "No."}
    results = Api.holding("operator").post("/tasks/bulk", body)["results"]
    assert [(r["done"], r["status"] == "cancelled") for r in results] == [
        (True, False),
        (True, True),
    ]
    page = signed_in("operator").post(
        f"/tasks/{idle.doubt().task}/", {"action": "cancel"}, follow=True
    )
    assert "to be cancelled. If a call of it hangs, kill it instead." in words(page)


def test_doubt_ends_at_the_verdict_and_not_at_the_next_attempt(idle):
    call = idle.doubt()
    actions.resolve(COMMAND_LINE, call.id, 1, "retry", "Not in the books.")
    events = Run(call.task).events()
    [verdict] = [event for event in events if isinstance(event.facts, f.IntentResolved)]
    drawn = list(spans.calls(events, {}, clock.now() + timedelta(minutes=8)))
    assert [span.state for span in drawn] == ["no_outcome", "in_doubt"]
    assert drawn[1].end == verdict.header.at


def test_health_lists_tasks_newest_first_with_their_own_times(tab, idle, watchdog):
    tasks, page = [idle.failed(title=f"Case {n}") for n in range(4)], tab.page
    shares = Share.objects.filter(agent=idle.agent, measure="failed")
    until(lambda: shares.count() == 4, "the figures to have the failures")
    tab.sign_in("operator")
    page.goto(url := f"/health/completion_rate/?agent={idle.agent}&measure=failed")
    times = page.locator("#tasks tbody time").evaluate_all("all => all.map((t) => t.dateTime)")
    for shown, task in zip(times, reversed(tasks), strict=True):
        assert abs(datetime.fromisoformat(shown) - task.row.status_at) <= timedelta(milliseconds=1)
    shares.update(last_ms=-1)  # As the first release left them.
    page.goto(url)
    expect(page.locator("#tasks tbody tr").first).to_contain_text("in the 5 min from")


def test_fork_is_a_button_that_offers_the_tasks_calls(tab, crew, order, paid):
    page, task = tab.page, crew.script(order, ("pay", "first"), ("look", "stock"))
    task.reaches("completed")
    tab.sign_in("operator")
    page.goto(f"/tasks/{task.id}/")
    page.get_by_role("link", name="Fork…").click()
    expect(page.locator("#points li")).to_have_count(3)
    page.locator("#points li", has_text="stock").get_by_role("link", name="Fork from here").click()
    page.get_by_role("button", name="Fork task").click()
    expect(page.locator("#status-line")).to_contain_text("Completed")
    assert str(task.id) not in page.url and paid() == ["first"]
    assert "Fork…" not in words(signed_in("approver").get(f"/tasks/{task.id}/"))


def test_the_choice_of_a_fork_says_first_why_there_can_be_none(idle):
    said = words(signed_in("operator").get(f"/tasks/{idle.doubt().task}/fork/"))
    assert "It cannot be forked as it is. Its call of refund is in doubt" in said


def test_only_an_admin_is_shown_the_command_that_starts_a_worker(tab, idle):
    page, task = tab.page, idle.start()
    for role, said in [("approver", "Tell an admin."), ("admin", "counterfoil worker --app")]:
        tab.sign_in(role)
        page.goto(f"/tasks/{task.id}/")
        expect(page.locator("#status-line")).to_contain_text(said)
        expect(page.locator("#status-line code")).to_have_count(int(role == "admin"))
