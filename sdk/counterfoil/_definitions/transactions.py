"""Refuses a remote task's tool call while the caller has a database transaction open.

The tool's writes would be part of that transaction. The ledger would say "succeeded" at once, and
still say so after a rollback, so the call would never be made again. No library is imported here:
each is looked at only if the process has loaded it.
"""

import contextlib
import functools
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from counterfoil._definitions.base import Definition
from counterfoil._errors import MisplacedCall
from counterfoil._runtime import loop as loops
from counterfoil._source.authorship import callers, closure_values, module_of

_FIX = "Call it outside the transaction, and open one inside the tool for its own writes."
_ASK_THREAD_FOR = 5.0


def refuse_if_open(tool: Definition[..., Any], backend: object) -> None:
    if getattr(backend, "is_remote", False) and (found := _in_django() or _in_reach(tool)):
        raise MisplacedCall(
            f"{tool.title} was called inside {found}, so it did not run. A rollback would undo its "
            f"work while the ledger said that it had succeeded. {_FIX}"
        )


def _in_django() -> str | None:
    db = sys.modules.get("django.db")
    if not (db and sys.modules["django.conf"].settings.configured):
        return None

    def look() -> str | None:
        found = map(_django_transaction, db.connections.all(initialized_only=True))
        return next(filter(None, found), None)

    found = look()
    if found or not loops.running():
        return found
    # Django keeps other connections for a thread while it runs a loop.
    with loops.hide_running_loop():
        found = look()
    # Under async_to_sync, the ORM runs in the thread that is waiting, and so in its transaction.
    sync = sys.modules.get("asgiref.sync")
    if not found and (waiting := sync and getattr(sync.AsyncToSync.executors, "current", None)):
        with contextlib.suppress(RuntimeError, TimeoutError):  # It has gone, or is kept busy.
            found = waiting.submit(look).result(_ASK_THREAD_FOR)
    return found


def _django_transaction(connection: Any) -> str | None:
    where = f"a transaction of Django's database {connection.alias!r}"
    # A TestCase wraps each test in blocks of its own, which the code under test knows nothing of.
    if any(not block._from_testcase for block in connection.atomic_blocks):
        if connection.settings_dict["ATOMIC_REQUESTS"]:
            return f"{where} (with ATOMIC_REQUESTS, mark the view @transaction.non_atomic_requests)"
        return f"{where} (transaction.atomic)"
    is_open = connection.connection is not None
    autocommit = connection.autocommit if is_open else connection.settings_dict["AUTOCOMMIT"]
    return None if autocommit or connection.in_atomic_block else f"{where} (autocommit is off)"


def _in_reach(tool: Definition[..., Any]) -> str | None:
    """Check the connections that the code names, since other libraries keep no list of them."""
    for value in _named_values(tool.function.function):
        # A closed connection may raise, and so may a version of a library that differs.
        with contextlib.suppress(Exception):
            if found := _transaction_of(value):
                return found
    return None


def _transaction_of(value: Any) -> str | None:
    """Describe its open transaction. One begun by a read is ignored: the tool may commit it."""
    kinds = _kinds(type(value).__mro__)
    if "sqlite3.Connection" in kinds:
        # With autocommit=False, of Python 3.12, one is always open and says nothing.
        if value.in_transaction and getattr(value, "autocommit", None) is not False:
            return "a transaction of a sqlite3 connection"
    elif "psycopg.BaseConnection" in kinds:
        status = value.pgconn.transaction_status
        began = value.autocommit and status == sys.modules["psycopg"].pq.TransactionStatus.INTRANS
        if value._num_transactions or began:
            return "a transaction of a psycopg connection"
    elif "sqlalchemy.Session" in kinds:
        began = value.get_transaction()
        is_explicit = began and began.origin.name != "AUTOBEGIN"
        if is_explicit or value.in_nested_transaction():
            return "a transaction of a SQLAlchemy session"
    elif "sqlalchemy.Connection" in kinds:
        if value._trans_context_manager and value.in_transaction():
            return "a transaction of a SQLAlchemy connection"
    elif "sqlalchemy.AsyncSession" in kinds:
        return _transaction_of(value.sync_session)
    elif "sqlalchemy.AsyncConnection" in kinds:
        return _transaction_of(value.sync_connection)
    elif "sqlalchemy.scoped_session" in kinds and value.registry.has():
        return _transaction_of(value.registry())
    return None


@functools.lru_cache(maxsize=1024)
def _kinds(classes: tuple[type, ...]) -> set[str]:
    return {f"{str(kind.__module__).partition('.')[0]}.{kind.__name__}" for kind in classes}


def _named_values(function: Any) -> Iterator[Any]:
    """The variables that the tool and its callers use, and any attributes that they name."""
    if code := getattr(function, "__code__", None):
        yield from _with_attributes(closure_values(function), function.__globals__, code.co_names)
    for frame in callers(sys._getframe()):
        if not module_of(frame).startswith(("counterfoil.", "asyncio.")):
            own = [] if frame.f_locals is frame.f_globals else frame.f_locals.values()
            yield from _with_attributes(own, frame.f_globals, frame.f_code.co_names)


def _with_attributes(
    own: Iterable[Any], module: Mapping[str, Any], names: Iterable[str]
) -> Iterator[Any]:
    for value in [*own, *(module[name] for name in names if name in module)]:
        yield value
        try:  # Not getattr, which could run a property or wake a lazy object.
            attributes = object.__getattribute__(value, "__dict__")
        except Exception:
            continue
        yield from (attributes[name] for name in names if name in attributes)
