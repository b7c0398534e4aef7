"""The official TypeScript clients, and the reference filesystem server."""

import os
import signal

import pytest

from approvals.requests import edits, votes
from ledger.models import Task
from tests.console.mcp.node_support import NodeCaller, script
from tests.console.mcp.support import Served, start_worker
from tests.support.tasks import Run, actor, approve

pytestmark = pytest.mark.slow

LIBRARIES = pytest.mark.parametrize("library", ["sdk", "client"])


@pytest.fixture(scope="module")
def files(lasting_commands, web, watchdog, tmp_path_factory):
    command, *args = script("@modelcontextprotocol/server-filesystem")
    folder = tmp_path_factory.mktemp("files")
    entry = {"command": command, "args": [*args, str(folder)], "counterfoil": {"hold": 0.3}}
    served = Served(web, entry)
    served.folder = folder
    worker = start_worker(lasting_commands, tmp_path_factory.mktemp("mcp"), served)
    yield served
    worker.stop()


def add_line(path, line):
    """The arguments of an edit that adds one more line each time that it runs."""
    return {"path": str(path), "edits": [{"oldText": "end", "newText": f"{line}\nend"}]}


@pytest.mark.parametrize("library", ["sdk", "client", "python"])
def test_files_are_edited_once_and_x_y_x_ends_with_x(files, order, library):
    caller = files.caller() if library == "python" else NodeCaller(files, library)
    path = files.folder / order
    for content in ("end", "y", "end"):
        assert caller.call("write_file", path=str(path), content=content).status == "done"
    statuses = [caller.call("edit_file", **add_line(path, "one")).status for _ in range(2)]
    assert statuses == ["done", "repeated"] and path.read_text() == "one\nend"
    assert caller.call("read_text_file", path=str(path)).text == "one\nend"


@LIBRARIES
def test_approve_edit_and_reject(files, policy, order, library):
    policy(files.ask_rule("edit_file", when=None))
    caller, path = NodeCaller(files, library), files.folder / order
    path.write_text("end")
    lines = ("approved", "edited", "rejected")
    answers = [caller.call("edit_file", **add_line(path, line)) for line in lines]
    assert all(answer.is_error and answer.status == "pending" for answer in answers)
    first, second, third = (answer.task.pending_approval() for answer in answers)
    assert path.read_text() == "end"

    approve(first)
    answers[0].task.result()
    change = {"edits": add_line(path, "changed")["edits"]}
    edits.propose(actor("approver"), second.id, second.digest, change, "Better.")
    answers[1].task.records("intent.revised")
    approve(answers[1].task.pending_approval())
    votes.reject(actor("approver"), third.id, third.digest, "Not that one.")
    done, edited, rejected = (caller.outcome("edit_file", **add_line(path, x)) for x in lines)
    assert not (done.is_error or edited.is_error) and "changed the arguments" in edited.text
    assert rejected.is_error and "Not that one." in rejected.text
    assert path.read_text() == "approved\nchanged\nend"


@LIBRARIES
def test_a_client_that_dies_gets_the_result_when_it_calls_again(
    served, target, order, paid, library
):
    caller, hold = NodeCaller(served, library), target.hold(order, "after")
    with caller.start("refund", order=order, amount=5) as client:
        assert hold.pid
        client.kill()
    hold.release()
    Run(Task.objects.get(starter=caller.account.actor_id).id).result()
    again = caller.call("refund", order=order, amount=5)
    assert again.result["structuredContent"] == {"result": "re_1"} and paid() == [5]


@LIBRARIES
def test_a_doubt_and_a_readbacks_result_pass_the_clients_checks(
    served, target, order, paid, library
):
    caller, hold = NodeCaller(served, library), target.hold(order, "after")
    finding = target.hold(order, "find")
    call = caller.in_background("refund_checked", order=order, amount=5)
    os.kill(hold.pid, signal.SIGKILL)
    assert call.result().status == "in_doubt"
    finding.release()
    assert caller.outcome("refund_checked", order=order, amount=5).text.startswith("Refunded 5")
    assert paid() == [5]


def test_equal_calls_at_once_act_once_for_each_caller(served, target, order, paid):
    one, other = NodeCaller(served, "sdk"), NodeCaller(served, "client")
    holds = [target.hold(order, "after") for _ in range(2)]
    calls = [each.in_background("refund", order=order, amount=5) for each in (one, other) * 2]
    assert all(hold.pid for hold in holds)  # Both callers' effects are in flight together.
    for hold in holds:
        hold.release()
    answers = [call.result() for call in calls]
    tasks = [answer.task.id for answer in answers]
    assert tasks[:2] == tasks[2:] and tasks[0] != tasks[1]
    assert paid() == [5, 5] and not any(answer.is_error for answer in answers)
