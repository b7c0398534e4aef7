"""A payments service for tests. It keeps its own books, and can hold a caller at a named point."""

import json
import os
import queue
import threading
import urllib.request
from collections import defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def ask(operation, **arguments):
    """Call the target from an agent's code."""
    body = json.dumps(arguments, default=str).encode()
    with _DIRECT.open(f"{os.environ['TEST_TARGET']}/{operation}", body) as response:
        return json.load(response)


def point(order, name):
    """Pass a named point. The test may hold this process here, or give it a value."""
    return ask("point", order=order, name=name, pid=os.getpid())


@dataclass
class Hold:
    """One arrival at a point, which waits there until it is released."""

    _arrivals: queue.Queue = field(default_factory=queue.Queue)
    _released: threading.Event = field(default_factory=threading.Event)
    _pid: int | None = None
    _value: object = None

    @property
    def pid(self):
        """Waits for a process to arrive."""
        self._pid = self._pid or self._arrivals.get(timeout=60)
        return self._pid

    def release(self, value=None):
        self._value = value
        self._released.set()

    def arrive(self, pid):
        self._arrivals.put(pid)
        self._released.wait(200)
        return self._value


class Target:
    def __init__(self):
        self._lock = threading.Lock()
        self.refunds = defaultdict(list)
        """The books: for each order, the money that really left."""
        self.requests = defaultdict(list)
        """Each order's requests for a refund, by the key that they carried."""
        self.passed = defaultdict(list)
        self._holds = defaultdict(list)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self._server.socket.listen(256)  # Many callers may come in one instant.
        self._server.handle_error = lambda *_: None  # Callers are killed on purpose.
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def hold(self, order, name):
        """Hold the next arrival at this point that no earlier hold takes."""
        self._holds[order, name].append(hold := Hold())
        return hold

    def script(self, order, name, *values):
        for value in values:
            self.hold(order, name).release(value)

    def point(self, order, name, pid):
        with self._lock:
            self.passed[order].append(name)
            holds = self._holds[order, name]
            hold = holds.pop(0) if holds else None
        return hold.arrive(pid) if hold else None

    def refund(self, order, amount, key, honour_key=False):
        with self._lock:
            self.requests[order].append(key)
            if honour_key and (earlier := self.find(order, key)):
                return earlier
            refund = {"id": f"re_{len(self.refunds[order]) + 1}", "amount": amount, "key": key}
            self.refunds[order].append(refund)
            return refund

    def find(self, order, key):
        return next((refund for refund in self.refunds[order] if refund["key"] == key), None)

    def _handler(self):
        operations = {"/point": self.point, "/refund": self.refund, "/find": self.find}

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                body = json.dumps(operations[self.path](**arguments)).encode()
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        return Handler
