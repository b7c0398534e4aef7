"""A payments service that knows nothing of the ledger, and keeps its own books."""

import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from benchmarks.chaos import terms

Reply = tuple[int, object]
HAND_ON_AFTER = 5.0


@dataclass(frozen=True)
class Request:
    tool: str
    line: str
    """What is being paid for. It does not come from the ledger, as the key does."""
    amount: int
    key: str
    attempt: int
    pid: int
    clock: float
    """The time by the sender's clock."""
    at: float = field(default_factory=time.time)


@dataclass
class Trap:
    """Answers the next request that it `wants`, in the target's place."""

    answer: Callable[[Request], Reply]
    wants: Callable[[Request], object] = lambda request: True
    sprung: threading.Event = field(default_factory=threading.Event)


@dataclass
class _Job:
    lines: object
    given_to: set[int] = field(default_factory=set)
    again_at: float = 0


class Target:
    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.payments: dict[str, Request] = {}
        """The books: by its receipt, each request that moved money."""
        self.jobs: dict[str, _Job] = {}
        """The orders that remote processes have still to finish."""
        self.finished: set[str] = set()
        """The tasks that a remote process was told had completed."""
        self._receipts: dict[str, str] = {}
        self._stopped: dict[str, int] = {}
        self._traps: list[Trap] = []
        self._lock = threading.Lock()
        routes = {"/pay": self._receive, "/find": self._find}
        self._server = _Server(routes | {"/jobs": self._hand_out, "/finished": self._finish})
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def set(self, trap: Trap) -> threading.Event:
        with self._lock:
            self._traps.append(trap)
        return trap.sprung

    def pay(self, request: Request) -> Reply:
        with self._lock:
            if request.attempt <= self._stopped.get(request.key, 0):
                return 429, "That payment was stopped."
            if not (request.tool in terms.HONOURS_KEY and request.key in self._receipts):
                self._receipts[request.key] = receipt = f"receipt-{len(self.payments) + 1}"
                self.payments[receipt] = request
            return 200, self._receipts[request.key]

    def stop_payment(self, key: str, attempt: int) -> str | None:
        """The key's receipt. With none, no attempt up to this one will ever be paid."""
        with self._lock:
            if key not in self._receipts:
                self._stopped[key] = max(attempt, self._stopped.get(key, 0))
            return self._receipts.get(key)

    def offer(self, order: str, lines: object) -> None:
        with self._lock:
            self.jobs[order] = _Job(lines)

    def _receive(self, **fields: Any) -> Reply:
        request = Request(**fields)
        with self._lock:
            self.requests.append(request)
            if trap := next((trap for trap in self._traps if trap.wants(request)), None):
                self._traps.remove(trap)
        if trap is None:
            return self.pay(request)
        trap.sprung.set()
        return trap.answer(request)

    def _find(self, key: str) -> Reply:
        return 200, self._receipts.get(key)

    def _hand_out(self, pid: int) -> Reply:
        """A job that takes a while goes to other processes too, as from any at-least-once queue."""
        now, given = time.monotonic(), []
        with self._lock:
            for order, job in self.jobs.items():
                if pid not in job.given_to and job.again_at <= now:
                    job.given_to.add(pid)
                    job.again_at = now + HAND_ON_AFTER
                    given.append([order, job.lines])
        return 200, given

    def _finish(self, order: str, task: str) -> Reply:
        with self._lock:
            self.jobs.pop(order, None)
            self.finished.add(task)
        return 200, None


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, routes: dict[str, Callable[..., Reply]]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.routes = routes


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:  # Senders are killed on purpose.
            return

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        if not length or len(content := self.rfile.read(length)) < length:
            return
        status, reply = self.server.routes[self.path](**json.loads(content))
        self.send_response(status)
        self.send_header("Content-Length", str(len(body := json.dumps(reply).encode())))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass
