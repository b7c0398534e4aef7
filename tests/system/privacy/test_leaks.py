"""A secret reaches the code that it is passed to, and no reader. A payload reaches no log."""

import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest

from approvals.requests import edits
from counterfoil._results.redaction import SecretMatcher
from ledger.access.actors import COMMAND_LINE
from ledger.models import Part, Tag, Task
from ledger.store import cases
from tests.ledger.exports.support import Bundle
from tests.support.api import Api
from tests.support.signed_in import signed_in
from tests.support.tasks import Run, actor, approve
from tests.support.waiting import unique
from workers import actions

pytestmark = pytest.mark.slow

AWKWARD = 'p@ss w/rd+"é&=1'


class Leaky:
    def __init__(self, commands, folder):
        self.suffix, self.books = unique(""), folder / "books"
        env = {"TEST_SUFFIX": self.suffix, "TEST_BOOKS": str(self.books)}
        self.worker = commands.worker("tests.system.privacy.leaky_agents", 1, **env)

    def start(self, agent, **input):
        return Run.start(agent + self.suffix, input)


@pytest.fixture
def leaky(commands, watchdog, tmp_path):
    return Leaky(commands, tmp_path)


@pytest.mark.parametrize("secret", ["Zq7x", "horse battery/staple"])
def test_a_secret_that_is_passed_on_reaches_code_and_no_reader(leaky, secret):
    listener = leaky.start("listener", key=(key := unique("key")))
    task = leaky.start("spreader", secret=secret, listener=str(listener.id), key=key)
    task.reaches("waiting", "signal").records("signal.awaited"), listener.reaches("completed")
    assert cases.live(task.row.agent, secret).get().id == task.id
    fork = Run(actions.fork(COMMAND_LINE, task.id, task.row.seq))
    for run in (task, fork):
        actions.signal(COMMAND_LINE, run.id, "go")
        run.reaches("completed")
    assert set(leaky.books.read_text().splitlines()) == {secret, f"{secret} {secret}"}

    roles = ("admin", "auditor")
    browser, api, seen = signed_in(*roles), Api.holding(*roles), [leaky.worker.output]
    for id in Task.objects.filter(agent__endswith=leaky.suffix).values_list("id", flat=True):
        seen += [browser.get(f"/tasks/{id}/").text, str(api.get(f"/tasks/{id}"))]
        seen += [str(api.all(f"/tasks/{id}/events")), str([*Tag.objects.filter(task=id).values()])]
        for part in Part.objects.filter(chain=id):
            seen.append(browser.get(f"/tasks/{id}/parts/{part.commitment}.txt").text)
        seen += [file.decode() for file in Bundle.of(task=id).values()]
    lines = html.unescape("\n".join(seen)).splitlines()
    assert [line[:600] for line in lines if secret in line or quote_plus(secret) in line] == []
    for kept in ("visible", "login?code=[secret]", "Using [secret]."):
        assert any(kept in line for line in lines)
    assert not any("altered" in line for line in lines if "[secret]" in line)


def test_an_approver_sees_what_is_beside_a_secret_and_cannot_edit_the_secret_away(leaky):
    task = leaky.start("payer", payment={"payee": "Acme Supplies", "token": "tok-12345678"})
    request = task.pending_approval()
    shown = {"payee": "Acme Supplies", "headers": {"token": "[secret]", "mode": "fast"}}
    assert task.part(task.intent.arguments) == shown
    changes = {"headers": {"token": "[secret]", "mode": "slow"}}
    edits.propose(actor("approver"), request.id, request.digest, changes, "Cheaper.")
    task.records("edit.refused")
    approve(task.pending_approval())
    task.reaches("completed")
    assert "'token': 'tok-12345678'" in leaky.books.read_text()


def test_what_python_reports_by_itself_quotes_no_payload(leaky):
    leaky.start("noisy", name="Private Person").reaches("completed")
    log = leaky.worker.output
    for report in (
        *("Task exception was never retrieved", "Exception in callback", "A thread failed"),
        *("Python ignored an exception", "UserWarning", "It failed: FileNotFoundError"),
    ):
        assert report in log
    assert "Private Person" not in log


@pytest.mark.parametrize("secret", [AWKWARD, "493817", "4938"])
@pytest.mark.parametrize(
    "spell",
    [
        str,
        quote,
        quote_plus,
        html.escape,
        lambda secret: quote(quote_plus(secret)),
        lambda secret: json.dumps(secret)[1:-1],
        lambda secret: repr(secret.encode())[2:-1],
        lambda secret: base64.b64encode(f"shop:{secret}".encode()).decode(),
    ],
)
def test_a_secret_is_found_however_it_is_spelt(secret, spell):
    text = f"Refused ?a%3D{spell(secret)}&b=1" if spell is quote else f"Basic {spell(secret)} ."
    assert SecretMatcher([secret]).is_in(text)
    assert SecretMatcher([secret]).blank(text) in ("Refused ?a%3D[secret]&b=1", "Basic [secret] .")


@pytest.mark.parametrize(
    "text", ["120260", "2026-03-01T10:00:00", "0a1b2c3d-2026-4000-8000-0a1b2c3d4e5f", "a2026"]
)
def test_a_pin_is_not_found_in_what_only_has_its_digits(text):
    assert SecretMatcher(["2026"]).blank(text) == text
