"""An admin settles a conflict over a tool's name, in real Chromium."""

import pytest
from playwright.sync_api import expect

from ledger.access.actors import COMMAND_LINE
from ledger.format import facts as f
from ledger.store import writer
from tests.support.waiting import unique
from workers.names import managing, owners

pytestmark = pytest.mark.slow


def owned_by(agent):
    tool = unique("refund")
    writer.record("command", f.NameAssigned(kind="tool", name=tool, how="claimed", agents=(agent,)))
    return tool


def test_an_admin_shares_hands_over_and_relates_names(tab, idle):
    page, first, third = tab.page, unique("first"), unique("third")
    old, new = owned_by(first), owned_by(first)
    tab.sign_in("admin")
    tab.expect_errors("409")
    page.goto("/agents/")
    page.get_by_role("link", name="Tool names").click()

    def send(form, answer, **chosen):
        for name, value in chosen.items():
            page.select_option(f"#{form} [name={name}]", value)
        page.get_by_label(answer).check()
        page.click(f"#{form} button")

    managing.hand_over(COMMAND_LINE, old, third)  # A colleague does, while the page is open.
    send("owner", "share it", tool=old, agent=idle.agent)
    expect(page.locator("#refusal")).to_contain_text("changed after you opened this page")
    assert owners.current().of_tool(old).agents == {third}
    page.click("#owner button")
    expect(page.locator(".flash")).to_contain_text(f"You shared {old} and its keys")
    assert owners.current().of_tool(old).agents == {third, idle.agent}

    send("owner", "hand the name over", tool=new, agent=idle.agent)
    expect(page.locator("#owners")).to_contain_text(f"{new} Agent {idle.agent}")
    for answer, count in (("renamed", 1), ("separate", 0)):
        send("rename", answer, old=old, new=new)
        expect(page.locator(".flash")).to_contain_text(answer)
        assert len(owners.current().of_tool(new).same_as) == count
