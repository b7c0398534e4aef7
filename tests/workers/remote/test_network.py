"""A network that loses and repeats things, between the client and a real web server."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import httpx
import pytest

import counterfoil as cf
from tests.support.tasks import actor, approve
from tests.support.waiting import unique

pytestmark = pytest.mark.slow


def test_each_request_in_turn_may_be_dropped_doubled_or_lose_its_reply(remote, proxy, code, target):
    client, approver = cf.Client(proxy.url, remote.token), actor("approver")

    def enter(order):
        with client.task(remote.agent, key=order, wait=False) as task:
            cf.note("As the customer asked.")
            first = code.TOOLS["readback"](f"{order}a", code.quote(order, Decimal(5)))
            task.result = [first, code.TOOLS["hooked"](f"{order}b", Decimal(7))]

    def story(at=None, echoes=False):
        proxy.arm(at, ["drop_request", "drop_reply", "double"], echoes)
        order = unique("order")
        target.script(f"{order}a", "after_intent", "busy")
        target.script(f"{order}a", "after_effect", "raise")
        with contextlib.suppress(cf.Pending):
            enter(order)
        task = remote.run(order)
        approve(task.pending_approval(), approver)
        enter(order)
        assert task.result() == target.refunds[f"{order}a"] + target.refunds[f"{order}b"], at
        assert [len(target.requests[order + which]) for which in "ab"] == [1, 1]
        counts = [task.types().count(type) for type in ("step.completed", "attempt.started")]
        assert counts == [1, 3], (at, proxy.seen)
        assert task.intent.verification == "passed"

    story()
    requests = proxy.seen
    assert {*requests} == {"claim", "record", "intent", "outcome", "readback", "wait", "finish"}
    for at in range(len(requests)):
        story(at)
    story(echoes=True)


def test_no_tool_runs_while_the_server_is_unreachable(remote, proxy, code, target, order):
    client = cf.Client(proxy.url, remote.token, patience=0.2)
    with pytest.raises(cf.Unreachable), client.task(remote.agent, key=order):
        proxy.down = True
        for _ in range(2):
            with contextlib.suppress(BaseException):
                code.TOOLS["plain"](order, Decimal(1))
            proxy.down = False
    assert target.passed[order] == []
    with client.task(remote.agent, key=order):
        code.TOOLS["plain"](order, Decimal(1))
    assert len(target.refunds[order]) == 1


def test_an_outcome_is_retried_until_it_is_delivered(remote, proxy, code, target, order):
    client, hold = (
        cf.Client(proxy.url, remote.token, patience=0.2),
        target.hold(order, "after_effect"),
    )

    def enter():
        with client.task(remote.agent, key=order) as task:
            task.result = code.TOOLS["plain"](order, Decimal(1))

    with ThreadPoolExecutor() as pool:
        running = pool.submit(enter)
        assert hold.pid
        proxy.down = True
        hold.release()
        task = remote.run(order)
        task.records("lease.lost")
        proxy.down = False
        running.result(60)
    assert [task.result()] == target.refunds[order]


def test_leave_that_was_never_heard_is_given_back_and_needs_no_person(
    remote, proxy, code, target, order
):
    def restore():
        remote.run(order).records("attempt.doubted")
        proxy.down = False

    def lose_the_reply(path, body, headers, handle=proxy.handle):
        reply = handle(path, body, headers)
        if not (path.endswith("/intent") and proxy.seen.count("intent") == 1 and reply):
            return reply
        proxy.down = True
        threading.Thread(target=restore).start()
        return None

    proxy.handle = lose_the_reply
    with cf.Client(proxy.url, remote.token, patience=60).task(remote.agent, key=order) as task:
        task.result = code.TOOLS["plain"](order, Decimal(1))
    assert [task.result] == target.refunds[order]
    assert [a["state"] for a in remote.run(order).intent.attempts] == ["absent", "succeeded"]


def test_an_outcome_outlasts_a_gateway_that_has_lost_the_server(remote, proxy, code, target, order):
    statuses = [404, 200, 302]

    def gateway(path, body, headers, handle=proxy.handle):
        if path.endswith("/outcome") and statuses:
            return httpx.Response(statuses.pop(), text="Back soon.")
        return handle(path, body, headers)

    proxy.handle = gateway
    with cf.Client(proxy.url, remote.token).task(remote.agent, key=order) as task:
        task.result = code.TOOLS["plain"](order, Decimal(1))
    assert ([remote.run(order).result()], statuses) == (target.refunds[order], [])


@cf.model(name=unique("chat"), price=cf.Price(input=3, output=15))
def chat(turn: int) -> dict:
    return {"usage": {"input_tokens": 1000, "output_tokens": 100}}


def test_costs_and_budgets_cross_the_wire_exactly(remote, order):
    turns = []
    budget = cf.Budget(cost=Decimal("0.01"))
    with pytest.raises(cf.Blocked), remote.task(order, wait=False, budget=budget):
        while len(turns) < 10:
            turns.append(chat(len(turns)))
    row = remote.run(order).row
    assert (row.blocked, row.cost_nanos, len(turns)) == ("budget", 3 * 4_500_000, 3)


def test_a_task_that_fails_as_it_is_entered_is_let_go(remote, order, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("counterfoil._remote.task.codec", None)
        with pytest.raises(AttributeError), remote.task(order):
            pass
    remote.run(order).records("task.released")
