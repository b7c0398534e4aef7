"""The long-running parts. In production each has a process manager; under `up`, the launcher."""

import logging

from console import startup, user_code
from console.audit import duties as audit
from console.notifications import duties as notifications
from console.web import address
from console.web.server import Server
from counterfoil._decorators import agents, tools
from workers import broker, catalog, tether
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
    with startup.ledger():
        broker.check()
        user_code.load(apps)
        process = Process.this("worker")
        process.capacity = concurrency * threads
        catalog.publish(process, agents, tools)
        log.info("The worker is running %s, %s at a time.", ", ".join(agents), process.capacity)
        Supervisor(process, threads).run()


def watchdog() -> None:
    _begin()
    with startup.ledger():
        broker.check()
        watchdog_process.run({**audit.for_watchdog(), **notifications.for_watchdog()})
