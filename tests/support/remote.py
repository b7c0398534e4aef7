"""Remote tasks for tests: in processes of their own, and through a proxy that can go wrong."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

import counterfoil as cf
from counterfoil.protocol.messages import IGNORABLE_HEADER
from ledger.access import tokens
from ledger.access.actors import COMMAND_LINE
from ledger.models import Task
from ledger.store import cases
from tests.support.processes import PROJECT
from tests.support.tasks import Run, account
from tests.support.waiting import unique, until


def service_token(*agents):
    return tokens.add_token(COMMAND_LINE, account("service", agents=agents))


class Remote:
    """A remote agent of the test's own, with a token for it."""

    def __init__(self, url, token, target):
        self.url, self.token, self.agent = url, token, unique("remote")
        self.client = cf.Client(url, token)
        self.env = {"TEST_SUFFIX": unique(""), "TEST_TARGET": target.url}
        self.processes = []

    def task(self, key, **options):
        return self.client.task(self.agent, key=key, **options)

    def run(self, key):
        """The latest task with that key, once there is one."""
        rows = Task.objects.filter(id__in=cases.tagged("key", key), agent=self.agent)
        return Run(until(rows.order_by("created_at").last, f"a task with the key {key}").id)

    def start(self, order, tool="plain", *, module="tests.support.remote_shop", **options):
        """A process that runs the shop's agent as a remote task, and prints what came of it."""
        given = {"url": self.url, "token": self.token, "agent": self.agent, **options}
        process = subprocess.Popen(
            [sys.executable, "-m", module, order, tool, json.dumps(given)],
            env=os.environ | self.env,
            cwd=PROJECT,
            stdout=subprocess.PIPE,
        )
        process.result = lambda: json.loads(process.communicate(timeout=90)[0])
        self.processes.append(process)
        return process

    def close(self):
        self.client.close()
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="session")
def token_for_all(ledger):
    return service_token()


@pytest.fixture
def remote(web, watchdog, target, token_for_all):
    remote = Remote(web.url, token_for_all, target)
    yield remote
    remote.close()


class Proxy:
    """Passes requests on. The one numbered `at` meets each of `faults` in turn, as it is retried.

    With `echoes`, each is raced by a copy, and copies of earlier ones turn up before it.
    """

    def __init__(self, upstream):
        self.down = False
        self.arm()
        self._upstream = httpx.Client(base_url=upstream, trust_env=False, timeout=60)
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                names = "Authorization", "Content-Type", IGNORABLE_HEADER
                headers = {name: self.headers[name] for name in names}
                if reply := proxy.handle(self.path, body, headers):
                    self.send_response(reply.status_code)
                    self.send_header("Content-Length", str(len(reply.content)))
                    self.end_headers()
                    self.wfile.write(reply.content)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def arm(self, at=None, faults=(), echoes=False):
        self.seen, self._at, self._faults = [], at, list(faults)
        self._echoes, self._earlier = echoes, []

    def handle(self, path, body, headers):
        def send():
            return self._upstream.post(path, content=body, headers=headers)

        if self.down:
            return None
        if path.endswith("/heartbeat") or b'"when_ready": true' in body:
            return send()
        match self._faults.pop(0) if self._faults and len(self.seen) == self._at else None:
            case "drop_request":
                return None
            case "drop_reply":
                send()
                return None
            case "double":
                send()
        self.seen.append(path.rpartition("/")[2])
        if self._echoes:
            assert all(echo().status_code < 500 for echo in self._earlier[-4:])
            self._earlier.append(send)
            threading.Thread(target=send).start()
        return send()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


@pytest.fixture
def proxy(web):
    proxy = Proxy(web.url)
    yield proxy
    proxy.close()
