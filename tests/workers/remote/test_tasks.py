"""Remote tasks in this process, against a real web server and watchdog."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

import counterfoil as cf
from approvals.requests import edits, votes
from approvals.stops import emergency
from counterfoil._runtime import loop as loops
from ledger.access.actors import COMMAND_LINE
from ledger.models import Approval
from tests.support.remote import service_token
from tests.support.tasks import Run, actor, approve
from tests.support.waiting import unique, until
from workers import actions

ONE = Decimal(1)


@pytest.fixture
def pool():
    pool = ThreadPoolExecutor(300)
    yield pool
    pool.shutdown(wait=False)


def refund(remote, code, order, tool="plain", **options):
    with remote.task(order, **options) as task:
        task.result = code.TOOLS[tool](order, code.quote(order, Decimal("250.00")))
    return task.result


def test_entering_a_completed_task_again_returns_what_it_recorded(remote, code, target, order):
    first = refund(remote, code, order)
    events = remote.run(order).types()
    assert [refund(remote, code, order)] == [first] == target.refunds[order]
    assert target.passed[order].count("quote") == 1
    assert remote.run(order).types() == events
    with pytest.raises(cf.TaskEnded, match="with other arguments"), remote.task(order):
        code.quote(order, ONE)


def test_the_client_sends_the_arguments_that_an_approver_edited(remote, code, target, order, pool):
    running = pool.submit(refund, remote, code, order, "hooked")
    task = remote.run(order)
    first = task.pending_approval()
    assert task.part(first.summary) == f"Refund 250.00 for {order}"
    edits.propose(actor("approver"), first.id, first.digest, {"amount": "4000"}, "A slip.")
    assert task.part(task.records("edit.refused").facts.parts["reason"]).endswith("only 1000.")
    first = task.pending_approval()
    edits.propose(actor("approver"), first.id, first.digest, {"amount": "40"}, "Half was used.")
    second = until(Approval.objects.filter(task=task.id, revision=2).first, "the edited request")
    approve(second)
    assert running.result(60)["amount"] == target.refunds[order][0]["amount"] == "40"


def test_a_rejection_fails_the_task_and_is_raised_again_on_entering(remote, code, target, order):
    with pytest.raises(cf.Pending) as pending:
        refund(remote, code, order, "gated", wait=False)
    task = Run(pending.value.task)
    assert pending.value.waiting_for == "approval"
    request = task.pending_approval()
    votes.reject(actor("approver"), request.id, request.digest, "Fraud.")
    for _ in range(2):
        with pytest.raises(cf.Rejected, match="Fraud"):
            refund(remote, code, order, "gated")
    assert (remote.run(order).row.status, target.refunds[order]) == ("failed", [])
    assert "task.retried" not in task.types()


def test_after_an_error_in_its_own_code_entering_again_carries_it_on(remote, code, target, order):
    with pytest.raises(ZeroDivisionError), remote.task(order) as failed:
        code.TOOLS["plain"](order, ONE)
        _ = 1 / 0
    for _ in range(2):
        with remote.task(order) as task:
            task.result = [code.TOOLS["plain"](order, ONE), code.TOOLS["plain"](order, ONE)]
    assert (task.id, len(target.refunds[order])) == (failed.id, 2)
    assert Run(task.id).result() == target.refunds[order]


def test_code_that_differs_blocks_the_task_and_sends_nothing(remote, code, target, order):
    with pytest.raises(cf.Pending):
        refund(remote, code, order, "gated", wait=False)
    task = remote.run(order)
    approve(task.pending_approval())
    with pytest.raises(cf.Blocked, match="but the code called tool plain"):
        refund(remote, code, order, "plain")
    actions.resume(COMMAND_LINE, task.id)
    with pytest.raises(cf.Blocked, match="returned without making"), remote.task(order):
        pass
    assert target.refunds[order] == []
    actions.resume(COMMAND_LINE, task.id)
    assert [refund(remote, code, order, "gated")] == target.refunds[order]


def test_kill_pause_and_stop_take_hold_at_the_next_call(remote, code, target, order, policy):
    with pytest.raises(cf.Pending, match="paused"), remote.task(order, wait=False) as task:
        actions.pause(COMMAND_LINE, task.id, "Wait.")
        code.TOOLS["plain"](order, ONE)
    actions.resume(COMMAND_LINE, task.id)
    with pytest.raises(cf.Pending, match="stop"), remote.task(order, wait=False):
        stop = emergency.engage(COMMAND_LINE, "Incident.", remote.agent)
        code.TOOLS["plain"](order, ONE)
    with pytest.raises(cf.TaskEnded, match="killed"), remote.task(order):
        emergency.lift(COMMAND_LINE, stop)
        actions.kill(COMMAND_LINE, task.id, "No.")
        code.TOOLS["plain"](order, ONE)
    assert target.passed[order] == []


def test_timers_signals_branches_and_tasks_started_by_others(remote, code, target, order, pool):
    with remote.task(unique("introduction")):
        pass
    id, _ = actions.deliver(COMMAND_LINE, remote.agent, order, "reply", "Hello", input={"n": 2})
    Run(id).records("task.summoned")
    with remote.client.task(remote.agent, id=id) as task:
        cf.case(title="A refund")
        cf.sleep(1.2)
        calls = [lambda: code.TOOLS["plain"](order, ONE)] * task.input["n"]
        task.result = [task.key, cf.wait_for_signal("reply").value, len(cf.parallel(*calls))]
    assert Run(id).result() == [order, "Hello", 2]
    assert len(target.refunds[order]) == 2


def test_no_worker_takes_a_remote_task_that_shares_a_hosted_name(remote, code, shop, target, order):
    remote.agent = shop.agent
    with pytest.raises(cf.Pending):
        refund(remote, code, order, "gated", wait=False)
    approve((task := remote.run(order)).pending_approval())
    task.records("task.summoned")
    assert shop.start(unique("order")).result()
    assert (task.row.status, target.refunds[order]) == ("queued", [])


def test_a_limited_account_reaches_only_its_agents(remote, code, target, order):
    receipt = refund(remote, code, order, "keyed")
    other, own = remote.run(order), unique("own")
    client = cf.Client(remote.url, service_token(own))
    for naming in ({"key": order}, {"id": other.id}):
        with pytest.raises(cf.RequestRefused) as refused, client.task(remote.agent, **naming):
            pass
        assert refused.value.status == (403 if "key" in naming else 404)
    with client.task(own, key=order) as task:
        with pytest.raises(cf.KeyConflict) as conflict:
            code.TOOLS["keyed"](order, Decimal("250.00"))
        for reach in (
            lambda: cf.spawn(remote.agent),
            lambda: cf.signal(other.id, "hello"),
            lambda: cf.memory.get("anything"),
        ):
            with pytest.raises(cf.InvalidInput):
                reach()
    assert str(other.id) not in f"{conflict.value}{[e.facts for e in Run(task.id).events()]}"
    with remote.client.task(own, key=unique("again")):
        assert [code.TOOLS["keyed"](order, Decimal("250.00"))] == [receipt] == target.refunds[order]


def test_a_fork_joins_only_the_children_that_it_inherited(remote, order):
    own = unique("own")
    client = cf.Client(remote.url, service_token(own))

    def ended_child(client, agent):
        child = cf.spawn(agent)
        with client.task(agent, id=child.id) as task:
            task.result = agent
        return child

    with remote.task(order):
        foreign = ended_child(remote.client, remote.agent)
    with client.task(own, key=unique("other")):
        cousin = ended_child(client, own)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError), client.task(own, key=order):
            ended_child(client, own)
            _ = 1 / 0
    with client.task(own, key=order):
        assert cf.join(ended_child(client, own)) == own
        for stranger in (foreign, cousin):
            with pytest.raises(cf.InvalidInput, match="not a child"):
                cf.join(stranger)


def test_a_plain_call_waits_for_other_branches_to_replay(remote, order):
    @cf.step(name=unique("count"))
    async def count(n: int) -> int:
        return n

    async def signalled():
        await cf.wait_for_signal("go")
        return cf.now()

    async def counting():
        return [await count(n) for n in range(6)]

    async def enter():
        async with remote.task(order, wait=False) as task:
            _, task.result = await asyncio.gather(signalled(), counting())

    with pytest.raises(cf.Pending):
        asyncio.run(enter())
    actions.deliver(COMMAND_LINE, remote.agent, order, "go", None)
    asyncio.run(enter())
    assert remote.run(order).result() == list(range(6))


def test_a_plain_tool_that_blocks_a_running_sibling_still_ends(remote, code, target, order):
    @cf.tool(name=unique("brief"), timeout=2)
    async def brief() -> None:
        began.set()
        await asyncio.sleep(0.1)

    async def enter():
        async with remote.task(order):
            sibling = asyncio.ensure_future(brief())
            await began.wait()
            code.TOOLS["gated"](order, ONE)
            await sibling

    began = asyncio.Event()
    running = loops.start_thread(lambda: asyncio.run(enter()))
    (task := remote.run(order)).records("lease.lost")
    approve(task.pending_approval())
    running.result(20)
    assert (task.row.status, len(target.refunds[order])) == ("completed", 1)


@pytest.mark.slow
def test_hundreds_of_waiting_clients_leave_the_server_free(remote, code, target, order, pool):
    def wait(key):
        with remote.task(key) as task:
            task.result = cf.wait_for_signal("go").value

    keys = [f"{order}-{n}" for n in range(200)]
    running = []
    for key in keys:
        running.append(pool.submit(wait, key))
        remote.run(key)
    assert [refund(remote, code, order)] == target.refunds[order]
    assert not any(future.done() for future in running)
    for key in keys:
        actions.kill(COMMAND_LINE, remote.run(key).id, "Enough.")
    assert all(isinstance(future.exception(60), cf.TaskEnded) for future in running)
