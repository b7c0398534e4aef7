"""What else goes on in a remote task's process: its transactions, and its tools' threads."""

import asyncio
import contextlib
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import sqlalchemy
from asgiref.sync import async_to_sync
from django.conf import settings
from django.db import connection, transaction
from sqlalchemy import orm

import counterfoil as cf
from ledger.models import Intent
from tests.support.waiting import unique


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    return cf.tool(name=unique("pay"))(lambda: paid.append(1))


@pytest.fixture
def libraries(ledger):
    engine = sqlalchemy.create_engine("sqlite://")
    with (
        psycopg.connect(settings.DATABASE_CONNINFO) as postgres,
        contextlib.closing(sqlite3.connect(":memory:")) as sqlite,
        orm.Session(engine) as session,
        engine.connect() as core,
    ):
        sqlite.execute("CREATE TABLE orders (id)")
        yield postgres, sqlite, session, core


@contextlib.contextmanager
def autocommit_off():
    transaction.set_autocommit(False)
    try:
        yield
    finally:
        transaction.rollback()
        transaction.set_autocommit(True)


@pytest.mark.parametrize(
    "cause",
    [
        "transaction.atomic",
        "autocommit is off",
        "psycopg",
        "sqlite3",
        "session",
        "SQLAlchemy connection",
    ],
)
def test_a_tool_is_refused_in_a_transaction_and_runs_after_it(
    remote, order, pay, paid, libraries, cause
):
    postgres, sqlite, session, core = libraries
    begin = {
        "transaction.atomic": transaction.atomic,
        "autocommit is off": autocommit_off,
        "psycopg": postgres.transaction,
        "sqlite3": lambda: sqlite.execute("INSERT INTO orders VALUES (1)").connection,
        "session": session.begin,
        "SQLAlchemy connection": core.begin,
    }[cause]
    with remote.task(order) as task:
        with begin(), pytest.raises(cf.MisplacedCall, match=f"{cause}.*outside the transaction"):
            pay()
        assert not paid
        assert not Intent.objects.filter(task=task.id).exists()
        pay()
    assert paid == [1]


def test_a_transaction_that_only_a_read_began_is_no_bar(remote, order, pay, paid, libraries):
    postgres, _, session, _ = libraries
    postgres.execute("SELECT 1")
    session.execute(sqlalchemy.text("SELECT 1"))
    with remote.task(order):
        pay()
    assert paid == [1]


def test_a_test_cases_own_transaction_is_no_bar(remote, order, pay, paid):
    with remote.task(order), transaction.atomic():
        connection.atomic_blocks[-1]._from_testcase = True  # As TestCase does.
        pay()
    assert paid == [1]


@pytest.mark.parametrize("run", [lambda f: async_to_sync(f)(), lambda f: asyncio.run(f())])
def test_async_code_under_a_transaction_is_refused_too(remote, order, paid, run):
    @cf.tool(name=unique("pay"))
    async def pay():
        paid.append(1)

    async def view():
        async with remote.task(order):
            with pytest.raises(cf.MisplacedCall, match="Django"):
                await pay()

    def request():
        with contextlib.closing(connection), transaction.atomic():
            run(view)

    with ThreadPoolExecutor() as pool:
        pool.submit(request).result()
    assert not paid


def test_absent_is_not_believed_of_a_tool_whose_thread_outlasts_it(remote, order, paid):
    release = threading.Event()

    @cf.tool(name=unique("pay"), timeout=2, settle=0)
    def pay():
        threading.Thread(target=lambda: (release.wait(), paid.append(1))).start()
        raise cf.NotExecuted("No answer.", retryable=True)

    pay.readback(lambda: cf.Absent())
    try:
        with pytest.raises(cf.Pending), remote.task(order, wait=False):
            pay()
        intent = remote.run(order).left_to_a_person()
    finally:
        release.set()
    assert len(intent.attempts) == 1
    assert not remote.run(order).records("attempt.doubted").facts.stopped
