import pytest
from django.db import connection

from ledger.store.database import reconnect
from tests.support.signed_in import signed_in, visitor, words
from workers.attention import sources

pytestmark = pytest.mark.usefixtures("ledger")

KILL = {"action": "kill", "reason": "A long explanation."}


def test_an_unknown_address_gets_a_page():
    page = visitor().get("/tasks/not-an-id/")
    assert (page.status_code, "There is no page at this address" in words(page)) == (404, True)


def test_a_host_that_is_not_allowed_is_told_the_setting():
    page = visitor().get("/", headers={"Host": "console.invalid"})
    assert (page.status_code, "set COUNTERFOIL_URL" in words(page)) == (400, True)


@pytest.mark.parametrize(
    ("client", "why"),
    [
        (visitor, "sign-in has expired"),
        (lambda: signed_in("admin", enforce_csrf_checks=True), "form is out of date"),
    ],
)
def test_a_form_that_is_turned_away_hands_back_what_was_typed(idle, client, why):
    task = idle.start()
    page = client().post(f"/tasks/{task.id}/", KILL)
    assert page.status_code == 403
    assert why in words(page)
    assert KILL["reason"] in words(page)
    assert task.row.status == "queued"


def test_a_database_that_is_away_gets_a_503_until_it_is_back(monkeypatch, tmp_path):
    client = signed_in("viewer")
    with monkeypatch.context() as patch:
        patch.setitem(connection.settings_dict["OPTIONS"], "host", str(tmp_path))
        reconnect()
        page = client.get("/")
    assert (page.status_code, "database cannot be reached" in words(page)) == (503, True)
    assert client.get("/").status_code == 200


def test_a_fault_gets_a_page_that_gives_nothing_away(monkeypatch):
    monkeypatch.setattr(sources, "SLOW", "not a duration")
    page = signed_in("viewer", raise_request_exception=False).get("/")
    assert (page.status_code, "Something went wrong" in words(page)) == (500, True)
    assert "TypeError" not in page.text
