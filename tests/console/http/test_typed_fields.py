"""Typing values in real Chromium."""

import re
from datetime import date, datetime, time
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from ledger.models import Task
from ledger.store import cases, writer
from ledger.viewing import descriptions
from tests.support.browser import Tab
from tests.support.tasks import Run, actor
from workers import actions

pytestmark = pytest.mark.slow


def _book(ticket: str, fee: Decimal, guests: int, day: date, doors: time, starts: datetime):
    pass


def test_a_task_is_started_with_values_that_the_page_reads_back(chromium, web, publish):
    agent = publish(_book)
    tab = Tab(chromium, web.url, timezone_id="Europe/Paris")
    page = tab.page
    tab.sign_in("operator", agents=[agent])
    tab.expect_errors("400")
    page.goto(f"/tasks/new/?agent={agent}")
    page.get_by_label("Ticket").first.fill("1001 ")
    for label, typed, said in [
        ("Fee", "1.250", "Write 1250 or 1.25."),
        ("Fee", "120,50", "Read as 120.50."),
        ("Guests", "1,250", "Write 1250."),
        ("Day", "2027-01-15", "Read as Friday 15 January 2027."),
        ("Doors", "13:30", "Read as 13:30 on a 24-hour clock."),
        ("Starts", "2027-01-15T14:00", "14:00 Europe/Paris, which is 13:00 UTC."),
    ]:
        page.get_by_label(label).fill(typed)
        expect(page.locator("#input")).to_contain_text(said)
    page.locator("#title").fill("The winter party")
    page.get_by_role("button", name="Start task").click()
    expect(page.locator("#refusal")).to_contain_text("Guests:")
    page.get_by_label("Guests").fill("1250")
    page.get_by_role("button", name="Start task").click()
    expect(page.locator(".flash")).to_contain_text(f"of {agent}")
    task = Run(Task.objects.get(agent=agent).id)
    assert task.part(task.row.input) == {
        "ticket": "1001",
        "fee": "120.50",
        "guests": 1250,
        "day": "2027-01-15",
        "doors": "13:30:00",
        "starts": "2027-01-15T14:00:00+01:00",
    }

    def as_the_agent(draft):
        cases.change(draft, {"title": "Booking 1001", "stage": "booked"}, "0/0/0+case.1")

    writer.append(writer.FromTables(task.id), "command", as_the_agent)
    page.reload()
    expect(page.locator("#case")).to_contain_text("booked")
    expect(page.get_by_role("heading", level=1)).to_contain_text("The winter party")
    tab.close()
    operator = actor("operator")
    actions.describe(operator, task.id, {"title": "Renamed"})
    assert descriptions.cases_of(operator, [task.id])[task.id].title == "Renamed"


def test_an_edit_has_the_same_fields_and_keeps_each_type(tab, idle):
    paid = {"amount": Decimal("1.125"), "due": date(2027, 1, 15), "ticket": "1001", "rush": False}
    page, request = tab.page, idle.approval(**paid, scan=b"%PDF", weight=Decimal("2.500"))
    tab.sign_in("approver", agents=[idle.agent])
    tab.expect_errors("400")
    page.goto(f"/approvals/{request.id}/edit/")
    expect(page.get_by_label("Scan")).to_be_disabled()
    page.get_by_label("Amount").fill("1.250")
    page.get_by_label("Due").fill("2027-02-01")
    page.get_by_label("Ticket").fill("1001 ")
    page.get_by_label("Reason").fill("As agreed.")
    page.get_by_role("button", name="Replace the request").click()
    expect(page.get_by_label("Amount")).to_have_accessible_description(re.compile("1250 or 1.25"))
    page.get_by_label("Amount").fill("120,50")
    page.get_by_role("button", name="Replace the request").click()
    expect(page).to_have_url(f"/approvals/{request.id}/")
    task = Run(request.task)
    assert task.part(task.intent.edit) == {"amount": Decimal("120.50"), "due": date(2027, 2, 1)}
