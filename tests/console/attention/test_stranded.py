"""Work that no account can decide is never shown as "nothing needs you"."""

import re

import pytest

from ledger.access import accounts
from ledger.access.actors import COMMAND_LINE
from ledger.models import Question
from tests.support.signed_in import POLL, signed_in, words
from tests.support.tasks import account, group
from tests.support.waiting import unique


@pytest.fixture(params=["approve", "answer"])
def waiting(request, crew, order, policy):
    team = group(unique("team")).name
    if request.param == "answer":
        task = crew.start_agent("asker", options={"to": team})
        task.reaches("waiting", "question")
        url = f"/questions/{Question.objects.get(task=task.id).id}/"
    else:
        policy(f'[[rule]]\nname = "r"\ntool = "pay*"\nthen = "ask"\ngroups = "{team}"')
        task = crew.script(order, ("pay", "a"))
        url = f"/approvals/{task.pending_approval().id}/"
    return task, team, url, f"No account can {request.param} this"


def test_the_page_says_so_until_an_active_account_has_the_role_and_the_group(waiting):
    task, team, url, warning = waiting
    admin, viewer = signed_in("admin"), signed_in("operator", agents=[task.row.agent])
    account("approver"), account("auditor", groups=[team])
    assert f"{warning}. Add someone who can" in words(admin.get(url))
    page = viewer.get(url)
    assert f"{warning}. Ask an admin" in words(page)
    shown = POLL | {"X-Shown": re.search(r'data-version="(\w+)"', page.text)[1]}
    assert viewer.get(url, headers=shown).status_code == 204

    able = account("approver", agents=[task.row.agent], groups=[team])
    page = viewer.get(url, headers=shown)
    assert (page.status_code, warning in words(page)) == (200, False)
    accounts.deactivate(COMMAND_LINE, able)
    assert warning in words(viewer.get(url))


def test_the_first_page_says_so(own_shop, order, policy):
    own_shop.worker()
    team = group(unique("team")).name
    policy(f'[[rule]]\nname = "r"\ntool = "*"\nthen = "ask"\ngroups = "{team}"')
    task = own_shop.start(order, "gated")
    task.pending_approval()
    viewer = signed_in("operator", agents=[task.row.agent])
    assert "no account can decide it" in words(viewer.get("/"))
    account("approver", groups=[team])
    assert "Nothing needs you" in words(viewer.get("/"))
