"""A form about a task acts only on what its page showed, however late a colleague changes that."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from ledger.access.actors import COMMAND_LINE
from ledger.format import facts as f
from ledger.store import writer
from ledger.store.draft import TaskDraft, text
from tests.console.http.support import acts, version
from tests.support.signed_in import signed_in, words
from tests.support.tasks import actor
from tests.support.unattended import WORKER
from tests.support.waiting import PATIENCE
from workers import actions
from workers.attention import handling
from workers.attention.items import Board


@pytest.fixture
def client(idle):
    return signed_in("operator", agents=[idle.agent])


@pytest.fixture
def race(client, monkeypatch):
    """Have a colleague commit after the client's action has decided, and before it commits."""
    add, waiting = TaskDraft.add, []

    def on_its_own_connection(colleague):
        try:
            colleague()
        finally:
            connection.close()

    def add_late(draft, facts, **parts):
        if waiting and draft.actor == client.account.actor_id:
            with ThreadPoolExecutor(1) as thread:
                thread.submit(on_its_own_connection, waiting.pop()).result(PATIENCE)
        return add(draft, facts, **parts)

    monkeypatch.setattr(TaskDraft, "add", add_late)
    yield waiting.append
    assert not waiting, "The action never came to decide."


@pytest.fixture(params=["before the form is sent", "during the action"])
def refused_once(request, client, race):
    """The form is refused after the colleague's change, and accepted from the page as it is now."""

    def check(url, form, colleague, near=None):
        near = near or f'value="{form["action"]}"'
        seen = version(client.get(url), near)
        if request.param == "during the action":
            race(colleague)
        else:
            colleague()
        page = client.post(url, form | {"seen": seen})
        assert "changed after you opened" in words(page)
        assert acts(client) == 0
        if 'id="results"' in page.text:  # The results of a bulk operation have no form.
            page = client.get(url)
        else:
            assert page.status_code == 409
        assert client.post(url, form | {"seen": version(page, near)}).status_code < 400
        assert acts(client) > 0

    return check


def retry_and_end(task, ending, **parts):
    def end(draft):
        draft.add(f.TaskClaimed(worker=WORKER, epoch=draft.state.task.epoch + 1))
        draft.add(ending, **parts)

    actions.retry(COMMAND_LINE, task.id)
    writer.append(writer.FromTables(task.id), WORKER, end)


def fail_again(task):
    retry_and_end(task, f.TaskFailed(), error=text("Something else broke."))


@pytest.mark.parametrize("is_bulk", [False, True])
def test_a_resume_does_not_lift_a_later_pause(idle, refused_once, is_bulk):
    task = idle.start()
    actions.pause(COMMAND_LINE, task.id, "A question about the price.")

    def pause_for_another_reason():
        actions.resume(COMMAND_LINE, task.id)
        actions.pause(COMMAND_LINE, task.id, "Fraud.")

    url = f"/tasks/bulk/?action=resume&task={task.id}" if is_bulk else f"/tasks/{task.id}/"
    form = {"action": "resume", "task": task.id, "reason": "The price is right."}
    refused_once(url, form, pause_for_another_reason)
    assert task.row.status == "queued"


def test_a_kill_does_not_cut_off_an_undoing_that_was_not_shown(idle, refused_once):
    task = idle.start()

    def begin_to_undo():
        undoing = f.TaskUnwinding(ending="cancelled")
        writer.append(writer.FromTables(task.id), COMMAND_LINE.id, lambda d: d.add(undoing))

    refused_once(f"/tasks/{task.id}/", {"action": "kill"}, begin_to_undo)
    assert task.row.status == "killed"


def test_a_mark_does_not_replace_one_that_was_not_shown(idle, refused_once):
    task, form = idle.partial(), {"action": "right"}
    refused_once(
        f"/tasks/{task.id}/", form, lambda: actions.judge(COMMAND_LINE, task.id, right=False)
    )


def test_a_retry_is_only_of_the_failure_that_was_shown(idle, refused_once):
    task = idle.failed()
    refused_once(f"/tasks/{task.id}/retry/", {}, lambda: fail_again(task), "Retry task")
    assert task.row.retries == 2


@pytest.mark.parametrize("is_bulk", [False, True])
def test_a_later_failure_is_not_closed_unseen(idle, refused_once, is_bulk):
    task, _ = idle.failed(), idle.failed()
    url, near = (
        ("/?kind=failed", "Close them") if is_bulk else (f"/attention/failed/{task.id}/", None)
    )
    form = {"action": "close", "kind": "failed", "subject": task.id, "reason": "Known."}
    refused_once(url, form, lambda: fail_again(task), near)


def test_an_item_that_turns_into_another_is_not_closed(idle, client, race):
    task = idle.failed()
    parts = {"result": text("Done."), "not_done": text("The ticket is still open.")}
    race(lambda: retry_and_end(task, f.TaskCompleted(), **parts))
    page = client.post(f"/attention/failed/{task.id}/", {"action": "close", "reason": "Known."})
    assert "Your form changed nothing" in words(page)
    assert Board(COMMAND_LINE).find("partial", str(task.id))


def test_a_claim_is_taken_only_from_whoever_was_shown(idle, refused_once):
    task = idle.failed()

    def claim():
        colleague = actor("operator")
        handling.claim(colleague, Board(colleague).get("failed", str(task.id)), take_over=True)

    claim()
    refused_once(f"/attention/failed/{task.id}/", {"action": "take_over"}, claim)


@pytest.mark.parametrize(
    ("url", "action"), [("/intents/{}/", "acknowledge"), ("/attention/compensation/{}/", "close")]
)
def test_a_calls_later_fault_is_not_closed_unseen(idle, refused_once, url, action):
    call, form = idle.flagged("compensation"), {"action": action, "reason": "Rebooked."}

    def conflict(draft):
        draft.add(f.IntentConflicted(intent=call.id, attempt=1, kind="second_success"))

    source = writer.FromTables(call.task, call.id)
    refused_once(url.format(call.id), form, lambda: writer.append(source, WORKER, conflict))


def test_a_change_that_alters_nothing_shown_refuses_nothing(idle, client, race):
    task = idle.start()
    url = f"/tasks/{task.id}/"
    seen = version(client.get(url), 'value="kill"')
    race(lambda: actions.signal(COMMAND_LINE, task.id, "ping"))
    assert client.post(url, {"action": "kill", "seen": seen}).status_code == 303
    assert task.types()[-2:] == ["signal.received", "task.killed"]
