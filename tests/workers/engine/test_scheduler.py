"""asyncio's timers and ordering, calls that the code loses sight of, and work left behind."""

import asyncio
import sys

import pytest

import counterfoil as cf
from approvals import questions
from counterfoil._errors import was_handled
from ledger.access.actors import COMMAND_LINE
from ledger.models import Approval, Question
from ledger.store import clock
from tests.support.target import ask
from tests.support.tasks import Run, Shop, actor, approve
from tests.support.waiting import unique, until
from workers import actions

pytestmark = pytest.mark.slow

APP = "tests.support.timed"


@pytest.fixture(scope="module")
def timed(lasting_commands, target, watchdog):
    shop = Shop(lasting_commands, target)
    worker = lasting_commands.worker(APP, 2, **shop.env)
    yield shop
    worker.stop()


def finish(task):
    """Make the task replay, and give its result."""
    task.until(lambda: "go" in [e.facts.signal for e in task.events("signal.awaited")], "its wait")
    task.reaches("waiting", "signal")
    actions.signal(COMMAND_LINE, task.id, "go")
    return task.result()


def pass_the_deadline(task):
    deadline = task.records("timer.started").facts.until
    until(lambda: (clock.now() - deadline).total_seconds() > 0.3, "the deadline")


@pytest.mark.parametrize("how", ["wait_for", "timeout", "timeout_at", "wait", "anyio"])
def test_a_timeout_fires_while_the_task_waits_and_again_on_replay(timed, order, paid, how):
    task = timed.start_agent("deadline", order=order, how=how)
    assert (finish(task), paid()) == ("too late", ["told too late"])
    assert Approval.objects.get(task=task.id).status == "withdrawn"


@pytest.mark.parametrize("on", ["approval", "signal", "answer"])
@pytest.mark.parametrize("in_time", [True, False])
def test_the_ledgers_times_decide_when_no_worker_saw_the_deadline(timed, order, paid, on, in_time):
    task = timed.start_agent("deadline", order=order, how="timeout", on=on, seconds=5)
    task.records("task.suspended")
    actions.pause(COMMAND_LINE, task.id)
    if not in_time:
        pass_the_deadline(task)
    if on == "approval":
        approve(Approval.objects.get(task=task.id))
    elif on == "signal":
        actions.signal(COMMAND_LINE, task.id, "reply")
    else:
        questions.answer(actor("approver"), Question.objects.get(task=task.id).id, True)
    pass_the_deadline(task)
    actions.resume(COMMAND_LINE, task.id)
    expected = ("sent", ["sent", "told sent"]) if in_time else ("too late", ["told too late"])
    assert (finish(task), paid()) == expected


def test_a_step_that_ends_after_its_timeout_loses_on_replay_too(timed, target, order):
    hold = target.hold(order, "slow")
    task = timed.start_agent("deadline", order=order, how="wait_for", on="step", seconds=1)
    task.records("timer.fired")
    hold.release("in time")
    assert finish(task) == "too late"
    rehearsed = timed.commands.run("replay", "--app", APP, **timed.env)
    assert rehearsed.returncode == 0, rehearsed.stdout


def test_a_fork_inherits_that_a_timeout_fired(timed, target, order, paid):
    hold = target.hold(order, "slow")
    source = timed.start_agent("deadline", order=order, how="wait_for", on="step", seconds=1)
    source.records("timer.fired")
    hold.release("in time")
    finish(source)
    fork = Run(
        actions.fork(COMMAND_LINE, source.id, source.events("signal.received")[0].header.seq)
    )
    assert (finish(fork), paid()) == ("too late", ["told too late"])


def test_a_retry_gives_the_call_that_timed_out_its_time_again(timed, order, paid):
    task = timed.start_agent("giving_up", order=order).reaches("failed")
    actions.retry(COMMAND_LINE, task.id)
    task.records("approval.requested", 2)
    approve(Approval.objects.get(task=task.id, status="pending"))
    assert (task.result(), paid()) == ("sent", ["sent"])


def test_a_long_sleep_holds_no_process(timed):
    timed.start_agent("sleeper").reaches("waiting", "timer")


def test_a_timeout_that_does_not_fire_is_not_recorded_as_fired(timed, order):
    task = timed.start_agent("quick", order=order)
    task.result()
    assert "timer.fired" not in task.types()


@pytest.mark.parametrize("agent", ["clocked", "ordered"])
def test_the_loops_clock_and_orders_are_the_same_on_replay(timed, order, paid, agent):
    finish(timed.start_agent(agent, order=order))
    assert len(paid()) == 1


def test_a_librarys_timers_are_not_recorded_and_move_nothing(timed, order):
    task = timed.start_agent("connected", order=order)
    assert finish(task) == "too late"
    assert task.types().count("timer.fired") == 1


def test_a_past_with_unrecorded_timers_and_threads_replays(commands, target, watchdog, order, paid):
    shop = Shop(commands, target)
    worker = commands.worker(APP, 1, **shop.env)
    task = shop.start_agent("upgraded", order=order).reaches("waiting", "signal")
    worker.stop()
    commands.worker(APP, 1, **shop.env, TEST_CHANGE="deploy")
    assert (finish(task), paid()) == ("done", ["once"])


@pytest.mark.parametrize(
    "how",
    [
        *("wait_for", "timeout", "anyio", "wait"),
        *("gather", "group", "anyio_group", "parallel", "raised", "continued"),
    ],
)
def test_a_call_that_the_code_lost_sight_of_is_not_sent_again(timed, order, paid, how):
    assert (timed.start_agent("losing", order=order, how=how).result(), paid()) == ("x", ["x"])


def test_repeats_that_the_code_means_all_run(timed, order, paid):
    timed.start_agent("meaning_it", order=order).result()
    assert paid() == ["x"] * 12


@pytest.mark.parametrize("how", ["pool", "caught", "late"])
def test_a_call_from_a_thread_fails_the_task(timed, target, order, paid, how):
    task = timed.start_agent("threading_out", order=order, how=how).reaches("failed")
    assert "cf.parallel" in task.outcome["message"]
    assert (paid(), target.passed[order]) == ([], [])


def test_a_steps_own_thread_may_call_a_step(timed, target, order):
    target.script(order, "inside", "seen")
    assert timed.start_agent("threading_in", order=order).result() == "seen"


@pytest.mark.parametrize(
    ("how", "status", "payments"),
    [
        ("twice", "completed", ["first", "second"]),
        ("ticking", "completed", []),
        ("delayed", "failed", []),
        ("failing", "failed", []),
    ],
)
def test_a_task_that_nobody_awaits_is_not_dropped(
    timed, target, order, paid, how, status, payments
):
    target.script(order, "x", "raise")
    timed.start_agent("leaving_behind", order=order, how=how).reaches(status)
    assert paid() == payments


# Remote tasks


@pytest.fixture(autouse=True)
def reach_the_target(monkeypatch, target):
    monkeypatch.setenv("TEST_TARGET", target.url)


@cf.tool(name=unique("offer"), approval=cf.Approval(lambda gated: gated))
async def offer(order: str, what: str, gated: bool = False) -> str:
    ask("refund", order=order, amount=what, key=cf.current_call().key)
    return what


def enter(remote, order, code, **options):
    async def block():
        async with remote.task(order, **options) as task:
            task.result = await code()
        return task.result

    return asyncio.run(block())


@pytest.mark.parametrize("approved", ["in time", "late", "never"])
def test_a_remote_deadline_outlives_its_process(remote, order, paid, approved):
    async def code():
        try:
            return await asyncio.wait_for(offer(order, "sent", gated=True), 4)
        except TimeoutError:
            return await offer(order, "too late")

    if approved != "never":
        with pytest.raises(cf.Pending):
            enter(remote, order, code, wait=False)
        task = remote.run(order)
        if approved == "late":
            pass_the_deadline(task)
        approve(Approval.objects.get(task=task.id))
        pass_the_deadline(task)
    expected = "sent" if approved == "in time" else "too late"
    assert [enter(remote, order, code), enter(remote, order, code)] == [expected] * 2
    assert paid() == [expected]


def test_a_remote_race_has_the_same_winner_on_replay(remote, order, paid):
    @cf.step(name=unique("quote"))
    async def quote(shop: str) -> str:
        if shop == "slow":
            await decided.wait()
        return shop

    async def code():
        nonlocal decided
        decided, arrived = asyncio.Event(), []
        for next_one in asyncio.as_completed([quote("slow"), quote("quick")]):
            arrived.append(await next_one)
            decided.set()
        await offer(order, " ".join(arrived))
        await asyncio.sleep(3)
        return arrived

    decided = None
    with pytest.raises(cf.Pending):
        enter(remote, order, code, wait=False)
    assert (enter(remote, order, code), paid()) == (["quick", "slow"], ["quick slow"])


def test_a_remote_timeout_round_a_call_in_doubt_waits_for_the_verdict(remote, order, paid):
    @cf.tool(name=unique("doubtful"))
    async def doubtful() -> str:
        ask("refund", order=order, amount="once", key=cf.current_call().key)
        await asyncio.to_thread(lambda: remote.run(order).records("timer.fired"))
        raise ConnectionError

    async def code():
        return await asyncio.wait_for(doubtful(), 2)

    async def both():
        entered = asyncio.ensure_future(asyncio.to_thread(enter, remote, order, code))
        intent = await asyncio.to_thread(lambda: remote.run(order).left_to_a_person())
        verdict = COMMAND_LINE, intent.id, 1, "happened", "Seen.", "found"
        await asyncio.to_thread(actions.resolve, *verdict)
        return await entered

    assert (asyncio.run(both()), paid()) == ("found", ["once"])


def test_a_fallback_marks_the_error_as_handled(remote, order):
    @cf.step(name=unique("broken"), retry=1)
    def broken() -> None:
        raise ValueError

    async def code():
        for acts in (False, True):
            try:
                broken()
            except cf.StepFailed:
                errors.append(sys.exception())
                await asyncio.create_task(fall_back(acts))

    async def fall_back(acts):
        return await offer(order, "instead") if acts else cf.now()

    errors = []
    enter(remote, order, code)
    assert [was_handled(error) for error in errors] == [False, True]
