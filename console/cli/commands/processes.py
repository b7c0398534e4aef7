"""The long-running processes: the web server, a worker and a watchdog."""

import logging

from console import startup
from console.audit import duties as audit
from console.hosting import hash_seed, user_code
from console.http import address
from console.http.server import WebServer
from console.notifications import duties as notifications
from workers import broker
from workers.models import Process
from workers.processes import process_group
from workers.processes.supervisor import Supervisor
from workers.watchdog import runner as watchdog_process

log = logging.getLogger(__name__)


def _begin() -> None:
    process_group.die_with_parent()
    # These processes log what happens to tasks. Other commands print what they did instead.
    logging.getLogger("ledger").setLevel(log.getEffectiveLevel())


def web(host: str, port: int) -> None:
    _begin()
    with startup.ledger():
        broker.check()
        listener = address.listen(host, port)
        address.remember(port)
        log.info("The web server is listening on %s, port %s.", host, port)
        WebServer(listener).run()


def worker(apps: list[str], concurrency: int, threads: int) -> None:
    _begin()
    with hash_seed.ledger():
        broker.check()
        process = Process.this("worker")
        process.capacity = concurrency * threads
        Supervisor(process, threads, lambda: user_code.host(apps)).run()


def watchdog() -> None:
    _begin()
    with startup.ledger():
        broker.check()
        watchdog_process.run({**audit.for_watchdog(), **notifications.for_watchdog()})
