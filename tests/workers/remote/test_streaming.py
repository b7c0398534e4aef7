"""A remote task inside a generator, whose turns run in other threads and contexts."""

import contextlib
import contextvars
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import httpx
import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.responses import StreamingResponse
from starlette.routing import Route

import counterfoil as cf
from tests.support.tasks import approve
from tests.support.waiting import until


@pytest.fixture
def stream(remote, code):
    def stream(order, tool="plain"):
        with remote.task(order) as task:
            yield f"{task.id}\n"
            amount = code.quote(order, Decimal(5))
            yield f"{amount}\n"
            cf.parallel(
                lambda: code.quote(order, Decimal(6)), lambda: code.quote(order, Decimal(7))
            )
            yield "quoted\n"
            task.result = code.TOOLS[tool](order, amount)
            yield f"{task.result['id']}\n"

    return stream


def in_a_new_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def assert_recorded_once(remote, target, order):
    task = remote.run(order)
    assert [task.result()] == target.refunds[order]
    assert (task.types().count("step.completed"), target.passed[order].count("quote")) == (3, 3)


@contextlib.contextmanager
def serving(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            until(lambda: server.started, "uvicorn to start")
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.mark.slow
def test_starlette_streams_two_tasks_at_once_across_an_approval(remote, stream, target, order):
    def endpoint(request):
        return StreamingResponse(stream(request.path_params["order"], "gated"))

    orders = [order, f"{order}_2"]
    with (
        serving(Starlette(routes=[Route("/{order}", endpoint)])) as url,
        ThreadPoolExecutor() as pool,
    ):

        def get(order):
            return httpx.get(f"{url}/{order}", trust_env=False, timeout=60).text.split()

        replies = pool.map(get, orders)
        for request in [remote.run(each).pending_approval() for each in orders]:
            approve(request)
        for each, lines in zip(orders, replies, strict=True):
            assert lines == [str(remote.run(each).id), "5", "quoted", "re_1"]
            assert_recorded_once(remote, target, each)
        assert get(order)[1:] == ["5", "quoted", "re_1"]  # This one is replayed.
    assert_recorded_once(remote, target, order)


def test_each_turn_may_run_in_a_new_thread(remote, stream, target, order):
    turns = stream(order)
    while in_a_new_thread(next, turns, None):
        pass
    assert_recorded_once(remote, target, order)


def test_streams_that_share_a_thread_keep_apart_and_leave_nothing_in_it(
    remote, stream, code, target, order
):
    first, second = stream(order), stream(f"{order}_2")
    with ThreadPoolExecutor(1) as pool:
        for _ in range(5):
            for turns in (first, second):
                pool.submit(next, turns, None).result()
                with pytest.raises(cf.MisplacedCall, match="outside a task"):
                    pool.submit(code.TOOLS["plain"], order, Decimal(1)).result()
    assert_recorded_once(remote, target, order)
    assert_recorded_once(remote, target, f"{order}_2")


def test_a_stream_that_is_closed_elsewhere_hands_its_task_back(remote, stream, target, order):
    turns = stream(order)
    for _ in range(2):
        in_a_new_thread(contextvars.copy_context().run, next, turns)
    in_a_new_thread(turns.close)
    assert remote.run(order).types()[-2:] == ["step.completed", "task.released"]
    list(stream(order))
    assert_recorded_once(remote, target, order)


def test_the_task_may_be_entered_by_a_helper_and_reaches_a_copied_context(remote, order):
    @contextlib.contextmanager
    def helper():
        with remote.task(order) as task:
            yield task

    def stream():
        with helper() as task:
            yield task.id
            # A framework copies the context before any of our code has run in this turn.
            yield in_a_new_thread(contextvars.copy_context().run, cf.task_id)

    turns = stream()
    first, second, _ = (in_a_new_thread(next, turns, None) for _ in range(3))
    assert first == str(second)
    remote.run(order).result()
