"""Every page in the route table, in Chromium: in both themes, and at the width of a phone."""

from urllib.parse import urlencode

import pytest
from axe_playwright_python.sync_playwright import Axe

from counterfoil import codec
from ledger.access import passwords
from ledger.access.actors import COMMAND_LINE
from ledger.format import facts as f
from tests.console.access.routes import CASES
from tests.support.browser import Tab
from tests.support.tasks import account

pytestmark = pytest.mark.slow

UGLY = "חשבון \u202e" + "x" * 250
OWN_ROLES = ("approver", "operator", "auditor")
COLOURS = ["color-contrast", "link-in-text-block"]
NOT_PAGES = (".txt", ".toml", ".zip", "/metrics")

# What is folded away is checked too, but only once the colours of what it would cover have been.
CHECK = """async (colours) => {
  const only = (id) => colours.rules.includes(id) === colours.wanted;
  if (!colours.wanted) {
    for (const details of document.querySelectorAll("details:not(.raw)")) {
      details.removeAttribute("name");
      details.open = true;
    }
  }
  const runOnly = axe.getRules(["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "best-practice"])
    .filter((rule) => !rule.tags.includes("experimental") && !rule.tags.includes("deprecated"))
    .map((rule) => rule.ruleId).filter(only);
  const { violations } = await axe.run({ runOnly, resultTypes: ["violations"], preload: false });
  return violations.filter(({ impact }) => impact === "serious" || impact === "critical")
    .map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 200)}`);
}"""


def faults(tab, axe, path, status=200):
    page = tab.page
    page.set_viewport_size({"width": 1280, "height": 900})
    assert page.goto(path).status == status, path
    page.evaluate(axe.axe_script)
    found = []
    for theme in ("dark", "light"):
        page.emulate_media(color_scheme=theme)
        found += page.evaluate(CHECK, {"rules": COLOURS, "wanted": True})
    found += page.evaluate(CHECK, {"rules": COLOURS, "wanted": False})
    page.set_viewport_size({"width": 375, "height": 700})
    if (width := page.evaluate("document.documentElement.scrollWidth")) > 375:
        found.append(f"it is {width} px wide")
    # Chromium logs an error page's own status.
    found += [error for error in tab.errors if f"status of {status}" not in error]
    tab.errors.clear()
    return [f"{path}: {fault}" for fault in found]


def in_the_table(scene):
    for case in CASES:
        is_page = not (case.path.startswith("/api/") or case.path.endswith(NOT_PAGES))
        if case.method == "GET" and is_page and case.status != 302:
            query = {name: value.format(**scene) for name, value in case.data.items()}
            path = f"{case.path.format(**scene)}?{urlencode(query)}".removesuffix("?")
            yield "insider" in case.allowed, path, case.status


def with_ugly_data(idle):
    """Also those pages that the table's scene has only refusals of."""

    def converse(draft):
        usage = {"input_tokens": 9, "output_tokens": 9, "cost_nanos": 9, "took_ms": 9}
        asked = codec.encode({"messages": [{"role": "user", "content": UGLY}]})
        reply = f.ModelReplied(address="0/0/1", name="chat", attempt=1, form="value", **usage)
        draft.add(reply, arguments=asked, result=codec.encode(UGLY))

    failed = idle.failed(UGLY, UGLY)
    idle.partial(UGLY), idle.blocked(UGLY), idle.flagged("compensation", UGLY, UGLY)
    return [
        f"/tasks/{failed.id}/",
        f"/tasks/{failed.id}/retry/",
        f"/tasks/{idle.write(converse).id}/events/3/conversation/",
        f"/approvals/{idle.approval(UGLY, UGLY, note=UGLY).id}/",
        f"/intents/{idle.doubt(UGLY, UGLY, note=UGLY).id}/",
        f"/questions/{idle.question(UGLY, title=UGLY)}/",
    ]


def test_every_page_is_accessible_free_of_errors_and_fits_a_phone(chromium, web, scene, idle):
    insider, admin, nobody = tabs = [Tab(chromium, web.url) for _ in range(3)]
    insider.sign_in(*OWN_ROLES, agents=[scene["agent"], idle.agent])
    admin.sign_in("admin", *OWN_ROLES)
    visits = [
        *((insider, path) for path in with_ugly_data(idle)),
        (insider, f"/tasks/new/?agent={scene['agent']}"),
        *((insider if own else admin, path, status) for own, path, status in in_the_table(scene)),
        (nobody, "/accounts/login/"),
        (nobody, passwords.password_link(COMMAND_LINE, account("viewer"))),
    ]
    axe = Axe()
    found = [fault for tab, *visit in visits for fault in faults(tab, axe, *visit)]
    for tab in tabs:
        tab.close()
    assert len(visits) > 50
    assert found == []
