"""A tool's failure says "stopped" only once the work that it started has, in any process."""

import asyncio
import logging.handlers
import multiprocessing.pool
import os
import queue
import subprocess
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import anyio
import psycopg_pool
import pytest

import counterfoil as cf
from counterfoil import codec
from counterfoil._runtime import loop
from counterfoil._runtime.background import processes
from counterfoil.protocol import NotSent, Raised, Returned, Run
from tests.support.waiting import free_port, unique, until

DELAY = 0.3


def attempt(function, timeout=30):
    tool = cf.tool(name=unique("tool"), timeout=timeout)(function)
    return tool.perform("task", Run(codec.encode({}), "key", 1))


def send(book):
    time.sleep(DELAY)
    book.touch()


async def send_async(book):
    await asyncio.sleep(DELAY)
    book.touch()


def shell(book):
    return f"sleep {DELAY}; touch {book}"


def in_background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def retry_until_sent(book):
    due = time.monotonic() + DELAY
    while True:
        time.sleep(0.05)
        if time.monotonic() > due:
            book.touch()
            return


def poll_and_then_send(book):
    ready = threading.Event()
    threading.Timer(DELAY / 2, ready.set).start()
    while not ready.is_set():
        time.sleep(DELAY)
    book.touch()


def serve(jobs):
    while (book := jobs.get()) is not None:
        send(book)


def serve_lazily(book):
    in_background(serve, jobs := queue.Queue())
    jobs.put(book)


STARTS = {
    "thread": lambda book: in_background(send, book),
    "thread of a thread": lambda book: in_background(in_background, send, book),
    "timer": lambda book: threading.Timer(DELAY, book.touch).start(),
    "retrying thread": lambda book: in_background(retry_until_sent, book),
    "polling thread": lambda book: in_background(poll_and_then_send, book),
    "new queue": serve_lazily,
    "new pool": lambda book: ThreadPoolExecutor().submit(send, book),
    "subprocess": lambda book: subprocess.Popen(shell(book), shell=True, start_new_session=True),
    "orphan": lambda book: subprocess.run(["setsid", "-f", "sh", "-c", shell(book)], check=True),
    "orphan of os.system": lambda book: os.system(f"({shell(book)}) &"),
}


@pytest.fixture
def book(tmp_path):
    return tmp_path / "sent"


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("start", STARTS)
def test_a_failure_waits_for_what_the_tool_started(start, book):
    def tool():
        STARTS[start](book)
        raise TimeoutError

    assert attempt(tool).stopped
    assert book.exists()


@pytest.mark.parametrize("kind", [ThreadPoolExecutor, ProcessPoolExecutor])
@pytest.mark.parametrize("warm", [True, False])
def test_it_waits_for_a_job_in_an_earlier_pool_and_not_for_the_pool(kind, warm, book):
    def tool():
        pool.submit(send, book).result(timeout=0)

    with kind(1) as pool:
        if warm:
            pool.submit(int).result()
        assert attempt(tool).stopped
        assert book.exists()


def test_it_waits_for_a_job_in_a_multiprocessing_pool(book):
    pools = []

    def tool():
        pools.append(multiprocessing.pool.ThreadPool(1))
        pools[0].apply_async(send, [book]).get(timeout=0)

    assert attempt(tool).stopped
    assert book.exists()
    pools[0].terminate()


def test_it_waits_for_an_item_in_an_earlier_threads_queue(book):
    in_background(serve, jobs := queue.Queue())
    until(lambda: jobs.not_empty._waiters, "the helper to wait")

    def tool():
        jobs.put(book)
        raise cf.NotExecuted("No answer.")

    outcome = attempt(tool)
    assert isinstance(outcome, NotSent)
    assert book.exists()
    jobs.put(None)


async def abandon_thread(book):
    """The job itself ends the wait, since one that has not begun would be dropped."""
    running = asyncio.get_running_loop()

    def job():
        running.call_soon_threadsafe(limit.reschedule, 0)
        send(book)

    async with asyncio.timeout(None) as limit:
        await asyncio.to_thread(job)


async def abandon_anyio_thread(book):
    def job():
        anyio.from_thread.run_sync(scope.cancel)
        send(book)

    with anyio.CancelScope() as scope:
        await anyio.to_thread.run_sync(job, abandon_on_cancel=True)


async def leave_a_timer(book):
    asyncio.get_running_loop().call_later(DELAY, lambda: book.touch())


ASYNC_STARTS = {
    "to_thread": abandon_thread,
    "shield": lambda book: asyncio.wait_for(asyncio.shield(send_async(book)), 0.05),
    "gather": lambda book: asyncio.gather(send_async(book), asyncio.to_thread(int, "no")),
    "anyio": abandon_anyio_thread,
    "timer": leave_a_timer,
}


@pytest.mark.parametrize("on_callers_loop", [True, False])
@pytest.mark.parametrize("start", ASYNC_STARTS)
def test_an_async_failure_waits_too(start, on_callers_loop, book):
    async def tool():
        await ASYNC_STARTS[start](book)
        raise TimeoutError

    async def caller():
        return await loop.in_thread(lambda: (attempt(tool).stopped, book.exists()))

    # In a thread of its own, since another test's library may have left a loop in this one.
    run = (lambda: asyncio.run(caller())) if on_callers_loop else lambda: attempt(tool).stopped
    with ThreadPoolExecutor() as pool:
        assert pool.submit(run).result() in (True, (True, True))
    assert book.exists()


def keep_alive(stop):
    while not stop.wait(0.5):
        pass


def tick_for_ever():
    while True:
        time.sleep(1000)


def log_through_a_queue(undo):
    listener = logging.handlers.QueueListener(records := queue.Queue())
    listener.start()
    undo.append(listener.stop)
    logging.handlers.QueueHandler(records).handle(logging.makeLogRecord({}))


def run_a_loop(undo):
    in_background((other := asyncio.new_event_loop()).run_forever)
    undo.append(lambda: other.call_soon_threadsafe(other.stop))


def start_keep_alive(undo):
    in_background(keep_alive, stop := threading.Event())
    undo.append(stop.set)


def open_a_connection_pool(undo):
    pool = psycopg_pool.ConnectionPool(
        f"host=127.0.0.1 port={free_port()}", min_size=0, max_size=1, open=True
    )
    undo.append(pool.close)


def borrow_a_connection(undo):
    (connections := queue.Queue()).put("connection")
    connections.put(connections.get())


HELPERS = [
    start_keep_alive,
    log_through_a_queue,
    run_a_loop,
    open_a_connection_pool,
    borrow_a_connection,
    lambda undo: in_background(tick_for_ever),
    lambda undo: subprocess.run(["true"], check=True),
]


@pytest.mark.parametrize("start", HELPERS)
def test_an_idle_helper_does_not_hold_up_a_failure(start):
    undo = []

    def tool():
        start(undo)
        raise cf.NotExecuted("The card is closed.")

    outcome = attempt(tool, timeout=10)
    for end in undo:
        end()
    assert isinstance(outcome, NotSent), outcome


def test_another_calls_work_does_not_hold_up_a_failure():
    began, started, others = threading.Event(), threading.Event(), []

    def other():
        began.wait()
        others.append(subprocess.Popen(["sleep", "60"]))
        started.set()

    def tool():
        began.set()
        started.wait()
        raise cf.NotExecuted("The card is closed.")

    in_background(attempt, other)
    outcome = attempt(tool, timeout=10)
    others[0].kill()
    others[0].wait()
    assert isinstance(outcome, NotSent), outcome


def test_work_that_outlasts_the_timeout_is_no_proof_that_nothing_happened():
    def tool():
        in_background(lambda: release.wait())
        raise cf.NotExecuted("No answer.")

    release = threading.Event()
    outcome = attempt(tool, timeout=0.2)
    release.set()
    assert isinstance(outcome, Raised)
    assert not outcome.stopped
    assert "had started a thread, which may still be running" in outcome.message


def test_a_success_waits_for_nothing():
    release = threading.Event()
    assert isinstance(attempt(lambda: in_background(release.wait), timeout=600), Returned)
    release.set()


def test_where_orphans_cannot_be_traced_any_subprocess_leaves_doubt(monkeypatch):
    monkeypatch.setattr(processes, "_CAN_TRACE", False)
    assert not attempt(lambda: subprocess.run(["false"], check=True)).stopped
    assert attempt(lambda: 1 / 0).stopped
