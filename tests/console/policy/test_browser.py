"""From a new rule to an edited, approved and checked call, in real Chromium."""

import pytest
from playwright.sync_api import expect

from approvals.stops import emergency
from ledger.access.actors import COMMAND_LINE
from ledger.store import clock
from tests.support.tasks import actor, join
from tests.support.waiting import unique, until
from workers import actions
from workers.models import Process

pytestmark = pytest.mark.slow

RULE = """[[rule]]
name = "finance-signs"
then = "ask"
groups = "finance"
editor_counts = true
"""
PREFIX = "harmless " * 570


def test_a_rule_is_written_and_its_call_read_edited_held_and_run(tab, shop, policy, target, order):
    page = tab.page
    join(tab.sign_in("admin", "approver").account, "finance")
    page.goto("/policy/edit/")
    page.get_by_label("Policy, in TOML").fill(RULE)
    page.get_by_role("button", name="Try against past calls").click()
    expect(page.locator("#checked")).to_contain_text("It would have changed")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#rules")).to_contain_text("1 of finance")

    task = shop.start(order, "hooked", note=f"{PREFIX}\u202e\u200b<img src=x onerror=alert(1)>")
    page.goto(f"/approvals/{task.pending_approval().id}/")
    assert rf"{PREFIX}\u202e\u200b<img src=x onerror=alert(1)>" in page.inner_text("#arguments")
    expect(page.locator("#arguments .readable mark")).to_be_visible()
    expect(page.locator("#hidden")).to_contain_text("2 invisible or direction-changing")
    expect(page.locator("main img")).to_have_count(0)

    page.get_by_role("link", name="Edit the arguments").click()
    page.get_by_label("amount").fill("99.50")
    page.get_by_label("Reason").fill("Only part came back.")
    page.get_by_role("button", name="Replace the request").click()
    page.get_by_role("link", name="Open the new request").click()
    expect(page.locator("#changed ins")).to_have_text(["99.50"])
    request = page.url

    page.locator("#halt").click()
    page.get_by_label("Agent").select_option(shop.agent)
    page.get_by_label("Reason").fill("The bank is down.")
    page.get_by_role("button", name="Stop these calls").click()
    expect(page.locator("#stopped")).to_contain_text(shop.agent)
    page.goto(request)
    page.get_by_role("button", name="Approve hooked").click()
    task.reaches("waiting", "stop")
    assert target.requests[order] == []
    page.locator("#stopped").get_by_role("link").click()
    page.get_by_role("button", name="Lift this stop").click()

    page.goto(f"/intents/{task.intent.id}/")
    expect(page.locator("#verification")).to_contain_text("Passed")
    assert [refund["amount"] for refund in target.refunds[order]] == ["99.50"]


def test_a_second_stop_stands_and_the_held_count_is_its_list(tab, shop, policy, target, order):
    page, tool = tab.page, "plain" + shop.suffix
    asking = shop.start(order + "_asking", "gated")
    asking.pending_approval()
    first = emergency.engage(actor("operator"), "It pays twice.", tool=tool)
    held = shop.start(order).reaches("waiting", "stop")
    tab.sign_in("operator")
    page.goto("/stops/")
    page.get_by_label("Tool").select_option(tool)
    page.get_by_label("Reason").fill("The bank is down.")
    page.get_by_role("button", name="Stop these calls").click()
    expect(page.locator("main")).to_contain_text(f"You stopped every call of {tool}. 1 other stop")
    expect(page.get_by_role("button", name="Lift this stop")).to_have_count(2)
    assert page.inner_text("#stopped").count(tool) == 1

    page.locator(f"#stop-{first}").get_by_role("button", name="Lift this stop").click()
    expect(page.locator("main")).to_contain_text(f"put on every call of {tool}. 1 other stop")
    held.records("task.suspended", 2)
    page.reload()
    page.get_by_role("link", name="1 task", exact=True).click()
    expect(page.locator("main tbody tr")).to_have_count(1)
    assert str(held.id) in page.content() and target.requests[order] == []
    actions.kill(COMMAND_LINE, asking.id, "The test is over.")


def test_a_trial_counts_only_sent_calls_against_a_cap_and_can_be_gone_back_to(tab, own_shop, order):
    shop = own_shop  # The shared shop has calls that a cap cannot count.
    shop.worker()
    waiting = shop.start(order, "gated")
    waiting.pending_approval()
    first, second = (shop.start(order).reaches("completed") for _ in range(2))
    draft = f"""[[rule]]
name = "daily"
cap = {{ sum = "amount", per = "order", over = 300, window = "24h" }}
tool = "*{shop.suffix}"
then = "deny"
"""
    page = tab.page
    tab.sign_in("admin")
    page.goto("/policy/edit/")
    page.get_by_label("Policy, in TOML").fill(draft)
    page.get_by_role("button", name="Try against past calls").click()

    def row_of(task):
        return page.locator(f'#trial tr:has(a[href*="{task.intent.id}"])')

    expect(row_of(second)).to_contain_text("daily")
    expect(row_of(first)).to_have_count(0)
    page.get_by_role("link", name="Health").click()
    page.wait_for_url("**/health/")
    page.go_back()
    expect(row_of(second)).to_be_visible()
    expect(page.get_by_label("Policy, in TOML")).to_have_value(draft)
    actions.kill(COMMAND_LINE, waiting.id, "The test is over.")


def test_check_names_what_cannot_work(tab, shop, policy):
    page = tab.page
    tab.sign_in("admin")
    tab.expect_errors("400")
    draft = f"""[[rule]]
name = "Крупный возврат"
tool = "plain{shop.suffix}"
when = "order == 2005"
then = "ask"
groups = "directors"
quorum = 900
"""
    page.goto("/policy/edit/")
    page.get_by_label("Policy, in TOML").fill(draft.replace("then =", "then\u00a0="))
    page.get_by_role("button", name="Check", exact=True).click()
    expect(page.locator("#refusal")).to_contain_text("Line 5: it has a no-break space")
    page.get_by_label("Policy, in TOML").fill(draft)
    page.get_by_role("button", name="Check", exact=True).click()
    expect(page.locator("#warnings")).to_contain_text("is text, but order == 2005 needs a number")
    expect(page.locator("#warnings")).to_contain_text("asks for 900 of directors")
    expect(page.locator("#rules")).to_contain_text("Крупный возврат")


def test_an_observing_rule_is_summed_up_and_shown_on_its_call(tab, shop, policy, order):
    page, name = tab.page, unique("Large <b>refunds</b> ")
    tab.sign_in("auditor")
    rule = f'[[rule]]\nname = "{name}"\nwhen = "amount > 100"\nthen = "deny"\nobserve = true\n'
    policy(rule + '[[rule]]\nname = "idle"\ntool = "none*"\nthen = "ask"\nobserve = true')
    page.goto("/policy/")
    expect(page.locator("#rules")).to_contain_text("would deny")
    task = shop.start(order)
    assert "error" not in task.result()
    expect(page.locator("#observed")).to_contain_text("1 call would have been denied")
    page.get_by_role("link", name="24 hours").click()
    expect(page.locator("#observed")).to_contain_text("no call in the last 24 hours")
    page.locator("#observed").get_by_role("link", name="plain" + shop.suffix).click()
    said = f"Rule \u201c{name}\u201d is only observing. It would have denied"
    expect(page.locator("#ruling")).to_contain_text(said)
    page.goto(f"/tasks/{task.id}/")
    expect(page.locator("main")).to_contain_text(said)


def test_an_agents_counts_are_those_of_their_lists(tab, own_shop, target, order):
    page, agent = tab.page, own_shop.agent
    worker = own_shop.worker()
    for tool in ("plain", "idempotent"):
        target.script(order + tool, "after_effect", "raise", "raise", "raise")
        own_shop.start(order + tool, tool).left_to_a_person()
    sleeping = own_shop.start(order, pause=3).reaches("waiting", "timer")
    worker.stop()
    until(lambda: sleeping.row.ready_at < clock.now(), "its timer to run out")
    own_shop.start(order)
    tab.sign_in("viewer")
    links = {"#backlog a": [2, 2], f"#tool-plain{own_shop.suffix} h2 a": [1, 1]}
    for selector, counts in links.items():
        for index, count in enumerate(counts):
            page.goto(f"/agents/{agent}/")
            expect(page.locator(selector)).to_have_count(2)
            assert "counterfoil " not in page.inner_text("main")
            link = page.locator(selector).nth(index)
            assert link.inner_text().split()[0] == str(count)
            link.click()
            expect(page.locator("main tbody tr")).to_have_count(count)


def test_an_admin_removes_a_mistyped_agent(tab, publish):
    page, typo = tab.page, publish()
    Process.objects.filter(agents=[typo]).delete()
    tab.sign_in("admin")
    tab.expect_errors("404")  # The agent's page may refresh itself just as the agent goes.
    page.goto(f"/agents/{typo}/")
    page.get_by_role("button", name=f"Remove {typo}").click()
    expect(page.locator("main")).to_contain_text(f"You removed agent {typo}.")
    for path in ("/agents/", "/tasks/", "/stops/", "/health/"):
        page.goto(path)
        assert typo not in page.content()
