"""Tools that call HTTP APIs, against a server that answers as it is told to."""

import contextlib
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

import counterfoil as cf
from counterfoil import http
from tests.support.waiting import free_port, unique

pytestmark = pytest.mark.slow


@pytest.fixture
def api():
    """A path of /429?7 is answered 429 with Retry-After: 7, and /0 by hanging up."""
    keys = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            keys.append(self.headers["Idempotency-Key"])
            status, _, wait = self.path[1:].partition("?")
            if status != "0":
                self.send_response_only(int(status))
                self.send_header("Date", "Fri, 31 Dec 1999 23:59:00 GMT")
                self.send_header("Retry-After", wait.replace("%20", " "))
                self.send_header("Location", f"http://127.0.0.1:{free_port()}/")
                self.end_headers()

        do_GET = do_POST

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    server.keys, server.url = keys, f"http://127.0.0.1:{server.server_port}"
    yield server
    server.shutdown()
    server.server_close()


CLIENT = httpx.Client(trust_env=False, follow_redirects=True)


@cf.tool(name=unique("post"), idempotent=True, retry=cf.Retry(2, delay=60))
def post(urls: list[str]) -> int:
    return [http.request("POST", url, client=CLIENT).status_code for url in urls][-1]


@cf.tool(name=unique("post"), idempotent=True, retry=cf.Retry(2, delay=60))
async def post_later(urls: list[str]) -> int:
    async with httpx.AsyncClient(trust_env=False, verify=False) as client:
        return [(await http.request_async("POST", u, client=client)).status_code for u in urls][-1]


@pytest.mark.parametrize("tool", [post, post_later], ids=["sync", "async"])
@pytest.mark.parametrize(
    ("paths", "status", "wait"),
    [
        (["201"], "succeeded", None),
        (["402"], "failed", None),
        (["429?600"], "ready", 600),
        (["429?Sat, 01 Jan 2000 00:09:00 GMT"], "ready", 600),
        (["429?soon"], "ready", None),
        (["closed"], "ready", None),
        (["503?600"], "in_doubt", 600),
        (["429?600.0"], "ready", 600),
        (["408"], "in_doubt", None),
        (["409"], "in_doubt", None),
        (["303"], "in_doubt", None),
        (["0"], "in_doubt", None),
        (["200", "400"], "in_doubt", None),
        (["200", "closed"], "in_doubt", None),
    ],
)
def test_only_a_certain_refusal_is_not_executed(remote, api, order, tool, paths, status, wait):
    closed = f"http://127.0.0.1:{free_port()}"
    urls = [closed if path == "closed" else f"{api.url}/{path}" for path in paths]
    try:
        with remote.task(order, wait=False):
            cf.parallel(lambda: tool(urls))
    except (cf.Pending, cf.NotExecuted):
        assert status != "succeeded"
    intent = remote.run(order).intent
    assert intent.status == status
    assert api.keys == [str(intent.id), f"{intent.id}-2"][: len(paths) - paths.count("closed")]
    if status in ("ready", "in_doubt"):
        assert (intent.due_at - intent.created_at >= timedelta(seconds=600)) == bool(wait)


@pytest.mark.parametrize("first", ["0", "429", "503"])
def test_no_read_or_second_try_changes_a_requests_key(remote, api, order, first):
    @cf.tool(name=unique("insist"), idempotent=True)
    def insist() -> None:
        http.request("GET", f"{api.url}/200", client=CLIENT)
        http.request("POST", f"{api.url}/200", client=CLIENT, key_header=None)
        for path, n in [(first, 1), (first, 1), (first, 2), (200, 1), (200, 1)]:
            with contextlib.suppress(cf.Error, httpx.HTTPError):
                http.request("POST", f"{api.url}/{path}", client=CLIENT, json=n)

    with remote.task(order, wait=False):
        insist()
    key = str(remote.run(order).intent.id)
    assert api.keys == [None, None, key, key, f"{key}-2", f"{key}-3", f"{key}-4"]
