"""The long-running parts. In production each has a process manager; under `up`, the launcher."""

import logging

from console import hash_seed, startup, user_code
from console.audit import duties as audit
from console.notifications import duties as notifications
from console.web import address
from console.web.server import Server
from workers import broker, tether
from workers.models import Process
from workers.processes import watchdog as watchdog_process
from workers.processes.supervisor import Supervisor

log = logging.getLogger(__name__)


def _begin() -> None:
    tether.obey()
    # The parts log how tasks fare. Other commands print what they did.
    logging.getLogger("ledger").setLevel(log.getEffectiveLevel())


def web(host: str, port: int) -> None:
    _begin()
    with startup.ledger():
        broker.check()
        listener = address.listen(host, port)
        address.remember(port)
        log.info("The web server is listening on %s, port %s.", host, port)
        Server(listener).run()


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
