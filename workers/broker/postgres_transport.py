"""Kombu's PGMQ transport, changed where the stock one would connect wrongly or block others.

It rebuilds its connection string from five fields, which drops TLS options and breaks on a space.
It also recreates a queue's trigger, under an exclusive lock, each time the queue is named, and
reads every queue in turn each time that it looks for a message.
"""

import contextlib
import functools
from queue import Empty
from typing import Any

from kombu.transport import pgmq
from pgmq import PGMQueue
from pgmq.base import PGMQConfig
from psycopg import Connection, InternalError, NotSupportedError, sql
from psycopg_pool import ConnectionPool

from ledger.store import pooling

# The row that turns notifications on is unlogged, so a crash of PostgreSQL removes it.
_IS_READY = "SELECT FROM pgmq.notify_insert_throttle WHERE queue_name = %s"


class _ExactConfig(PGMQConfig):
    @property
    def dsn(self) -> str:
        return str(self.conn_string)


class Channel(pgmq.Channel):
    def _new_queue(self, queue: str, **_: Any) -> None:
        assert self.pgmq.pool
        with self.pgmq.pool.connection() as connection:
            if connection.execute(_IS_READY, [queue]).fetchone() is None:
                connection.execute("SELECT pgmq.counterfoil_open(%s)", [queue])

    def _maybe_enable_notify(self, queue: str, queue_name: str | None = None) -> None:
        self.connection._register_notify_queue(queue)

    def _poll(self, cycle: Any, callback: Any, timeout: float | None = None) -> None:
        assert self.pgmq.pool
        with self.pgmq.pool.connection() as connection:
            waiting = connection.execute(_any_waiting(*self._active_queues)).fetchall()
        for (queue,) in waiting:
            with contextlib.suppress(Empty):
                self._get_bulk(queue, callback, timeout)  # type: ignore[no-untyped-call]
                return
        raise Empty


@functools.lru_cache(maxsize=8)
def _any_waiting(*queues: str) -> bytes:
    one = sql.SQL("SELECT {} WHERE EXISTS (SELECT FROM pgmq.{} WHERE vt <= clock_timestamp())")
    each = (one.format(queue, sql.Identifier(f"q_{queue}")) for queue in queues)
    return sql.SQL(" UNION ALL ").join(each).as_bytes()


def _prepare(connection: Connection[Any]) -> None:
    """A wake-up may be lost, so do not wait for the disk. A pooler could leak that setting."""
    if pooling.is_direct(connection):
        connection.execute("SET synchronous_commit = off")


class Transport(pgmq.Transport):
    Channel = Channel
    can_parse_url = True  # Kombu calls `as_uri` only if this is set.
    # A read-only server raises the first, and a standby the second for an unlogged table. Celery
    # connects again after these errors. After any other it exits, and takes running calls with it.
    connection_errors = (*pgmq.Transport.connection_errors, InternalError, NotSupportedError)  # type: ignore[assignment]

    @classmethod
    def as_uri(cls, uri: str, include_password: bool = False, mask: str = "**") -> str:
        """The name in Celery's log. The transport's URL is a placeholder with no real host."""
        return "the database's broker"

    def _create_pgmq_client(self) -> PGMQueue:
        assert self.client
        conninfo = self.client.transport_options["conn_string"]
        pool = ConnectionPool(
            conninfo,
            min_size=1,
            max_size=1,
            timeout=2,
            open=True,
            kwargs={"autocommit": True},
            configure=_prepare,
        )
        client = PGMQueue(conn_string=conninfo, pool=pool, init_extension=False)
        client.config = _ExactConfig(conn_string=conninfo, init_extension=False)
        client._own_pool = True
        return client
