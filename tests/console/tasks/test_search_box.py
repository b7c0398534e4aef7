"""The search box in a browser, on tasks that a real worker ran and a real watchdog indexed."""

import pytest
from playwright.sync_api import expect

from ledger.access.actors import COMMAND_LINE
from tests.support.waiting import unique, until
from workers import actions
from workers.models import SearchEntry


@pytest.mark.slow
def test_a_pasted_ticket_or_refund_finds_its_task_and_its_fork_from_any_page(tab, crew, order):
    refund = unique("re") + "7"
    task = crew.script(order, ("pay", refund), case={"title": "Ticket 731008: the kettle leaks"})
    fork = actions.fork(COMMAND_LINE, task.reaches("completed").id, 3)
    until(SearchEntry.objects.filter(task=task.id).exists, "the watchdog to index the task")
    page = tab.page
    tab.sign_in("approver")
    for path, typed in [("/", "#731008"), ("/health/", "ticket 731008"), ("/tasks/", refund)]:
        page.goto(path)
        page.keyboard.press("/")
        page.keyboard.type(typed)
        page.keyboard.press("Enter")
        expect(page.locator("#searched")).to_contain_text(typed)
        expect(page.locator("#rows tbody tr")).to_have_count(2)
        expect(page.locator(f"#row-{task.id}, #row-{fork}")).to_have_count(2)
        expect(page.get_by_label("Find a task")).to_have_value(typed)

    page.set_viewport_size({"width": 375, "height": 700})
    expect(page.get_by_label("Find a task")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375

    tab.sign_in("viewer")
    page.goto("/tasks/?q=731008")
    expect(page.locator("#no-match")).to_contain_text("Your role does not read tasks' contents")
