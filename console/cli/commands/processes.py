"""Runs the web server, a worker or a watchdog."""

import logging

from console import startup
from console.audit import duties as audit
from console.cli import launching
from console.hosting import hash_seed, user_code
from console.http import address
from console.http.server import WebServer
from console.notifications import duties as notifications
from counterfoil.supervision import process_group
from counterfoil.supervision.supervisor import Supervisor
from workers import broker
from workers.models import Process
from workers.processes.host import WorkerHost
from workers.tracing import duties as tracing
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


def worker(
    apps: list[str], mcp: str | None, mcp_threads: int, concurrency: int, threads: int
) -> int:
    _begin()
    servers = launching.check_work(apps, mcp)
    with hash_seed.ledger():
        broker.check()
        if apps and servers:
            flags = launching.worker_flags(apps, mcp, mcp_threads, concurrency, threads)
            return launching.run_workers(flags)
        process = Process.this("worker")
        if servers:
            from workers.gateway.host import GatewayHost  # The MCP library is slow to import.

            # Many servers keep state, so one process must have the only copy of each.
            concurrency, threads = 1, mcp_threads
            host: WorkerHost = GatewayHost(process, servers)
        else:
            host = WorkerHost(process, lambda: user_code.host(apps))
        process.capacity = concurrency * threads
        Supervisor(host, concurrency, threads).run()
    return 0


def watchdog() -> None:
    _begin()
    with startup.ledger():
        broker.check()
        watchdog_process.run(
            {**audit.for_watchdog(), **notifications.for_watchdog(), **tracing.for_watchdog()}
        )
