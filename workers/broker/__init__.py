"""The Celery app, and wake-ups. A message says only "this agent may have work".

The database holds the work itself, so a message may be lost, late or doubled. The watchdog sends
again for as long as work stays ready.
"""

import functools
import hashlib
import importlib.util
import logging
import ssl
import threading
import time
from collections import Counter
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from celery import Celery
from django.conf import settings
from django.db import connection, transaction
from kombu.transport import TRANSPORT_ALIASES

from ledger.errors import StartupError

log = logging.getLogger(__name__)

WAKE = "counterfoil.wake"
MOST_AT_ONCE = 8
MOST_WAITING = 8
"""No more wake-ups are sent to a queue that already holds this many."""
PAUSE = 0.02
"""Seconds to wait after sending, so that a burst of work shares its wake-ups."""
PAUSE_WHEN_BUSY = 0.2

OPEN_QUEUE = "pgmq.counterfoil_open(text)"
# It runs as its owner, so that a role which may create nothing can still have a queue for an agent.
_OPEN_QUEUE = f"""
CREATE FUNCTION {OPEN_QUEUE} RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF $1 !~ '^counterfoil_[0-9a-f]{{16}}$' THEN
        RAISE EXCEPTION 'That is not the name of an agent''s queue';
    END IF;
    PERFORM pg_advisory_xact_lock(hashtext($1));
    IF NOT EXISTS (SELECT FROM pgmq.notify_insert_throttle WHERE queue_name = $1) THEN
        PERFORM pgmq.create($1);
        PERFORM pgmq.enable_notify_insert($1, 0);
    END IF;
END $$;
REVOKE ALL ON FUNCTION {OPEN_QUEUE} FROM PUBLIC"""


def queue_for(agent: str) -> str:
    return f"counterfoil_{hashlib.sha256(agent.encode()).hexdigest()[:16]}"


def _transport() -> tuple[str, dict[str, Any]]:
    if settings.BROKER_URL:
        timeouts = {"socket_timeout": 10, "socket_connect_timeout": 3}
        return settings.BROKER_URL, timeouts
    from workers.broker.postgres_transport import Transport  # Slow to import.

    TRANSPORT_ALIASES["counterfoil"] = lambda: Transport  # type: ignore[assignment]
    return "counterfoil://database", {
        "conn_string": settings.DATABASE_CONNINFO,
        "use_notify": True,
        "wait_time_seconds": 0,
        "visibility_timeout": 30,
    }


def _tls(url: str) -> tuple[str, dict[str, Any] | None]:
    """Split the TLS options from the URL, and require a valid certificate, which Kombu does not."""
    parts = urlsplit(url)
    if parts.scheme not in ("rediss", "amqps"):
        return url, None
    given = dict(parse_qsl(parts.query))
    tls: dict[str, Any] = {name: given.pop(name) for name in [*given] if name.startswith("ssl_")}
    tls["ssl_cert_reqs"] = ssl.CERT_REQUIRED
    if parts.scheme == "rediss":
        tls["ssl_check_hostname"] = True
    else:
        tls = {name.removeprefix("ssl_"): value for name, value in tls.items()}
        tls["server_hostname"] = parts.hostname
    return parts._replace(query=urlencode(given)).geturl(), tls


def check() -> None:
    """Refuse a broker whose client is not installed. One that is merely down is retried."""
    if (settings.BROKER_URL or "").startswith("redis") and not importlib.util.find_spec("redis"):
        raise StartupError(
            "COUNTERFOIL_BROKER_URL names Redis, whose client is not installed. "
            "Install Counterfoil with its extra: counterfoil[redis]"
        )


def preload() -> None:
    """Import what a consumer needs before forking, so that a new child is ready at once."""
    from celery.concurrency import solo  # noqa: F401
    from celery.worker import consumer, strategy  # noqa: F401

    app().WorkController  # noqa: B018
    app().connection_for_read().get_transport_cls()


@functools.cache
def app() -> Celery:
    url, options = _transport()
    url, tls = _tls(url)
    celery = Celery("counterfoil", set_as_current=False, fixups=[])
    celery.conf.update(
        # The read and write URLs win over a CELERY_BROKER_URL that is meant for another program.
        broker_read_url=url,
        broker_write_url=url,
        broker_transport_options=options,
        broker_use_ssl=tls,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        broker_heartbeat=0,  # A child that is running a task cannot answer one.
        task_ignore_result=True,
        task_publish_retry=False,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
    )
    return celery


def install() -> None:
    """Add the default broker's schema to the database. It needs no extension."""
    from pgmq.install import get_embedded_install_sql  # Slow to import.

    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SELECT to_regclass('pgmq.meta')")
        if cursor.fetchone() == (None,):
            connection.connection.execute(get_embedded_install_sql())
        cursor.execute("SELECT to_regprocedure(%s)", [OPEN_QUEUE])
        if cursor.fetchone() == (None,):
            connection.connection.execute(_OPEN_QUEUE)


class Waker:
    """Sends wake-ups from its own thread, so that a slow or dead broker holds nobody up."""

    def __init__(self) -> None:
        self._wanted: Counter[str] = Counter()
        self._change = threading.Condition()
        threading.Thread(target=self._send_for_ever, name="wake-ups", daemon=True).start()

    def __call__(self, agent: str, children: int = 1) -> None:
        with self._change:
            self._wanted[agent] = min(self._wanted[agent] + children, MOST_AT_ONCE)
            self._change.notify()

    def _send_for_ever(self) -> None:
        working = True
        while True:
            try:
                with app().connection_for_write() as broker:
                    broker.ensure_connection(max_retries=0)
                    while True:
                        sent = self._send_next(broker)
                        working = True
                        time.sleep(PAUSE if sent else PAUSE_WHEN_BUSY)
            except Exception as error:
                if working:
                    log.warning("Wake-ups cannot be sent just now: %s", type(error).__name__)
                working = False
                time.sleep(0.5)

    def _send_next(self, broker: Any) -> bool:
        with self._change:
            self._change.wait_for(lambda: self._wanted)
            wanted, self._wanted = self._wanted, Counter()
        sent = False
        for agent, children in wanted.items():
            queue = app().amqp.queues[queue_for(agent)]
            waiting = queue(broker.default_channel).queue_declare().message_count
            for _ in range(min(children, MOST_WAITING - waiting)):
                app().send_task(WAKE, queue=queue, connection=broker, ignore_result=True)
                sent = True
        return sent
