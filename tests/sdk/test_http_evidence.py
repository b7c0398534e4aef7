"""What counterfoil.http sends and concludes, through real clients and a scripted server."""

import asyncio
import contextlib
import io
import threading
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest
from httpx_aiohttp import AiohttpTransport
from httpx_retries import Retry, RetryTransport

import counterfoil as cf
from counterfoil import http
from counterfoil.protocol import NotSent, Raised, Returned, Run
from tests.support.waiting import free_port, unique

HANG_UP = 0
QUICK = cf.Retry(3, delay=0)


@pytest.fixture
def api():
    """Answers with each status of `script` in turn, and then the last. It is a proxy too."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status = 200
            if self.path != "/token":
                server.seen.append((self.command, self.headers["Idempotency-Key"], body))
                status = server.script[min(len(server.seen), len(server.script)) - 1]
            if status != HANG_UP:
                self.send_response_only(status)
                self.send_header("Retry-After", server.retry_after)
                self.send_header("WWW-Authenticate", 'Digest realm="r", nonce="n", qop="auth"')
                self.end_headers()

        do_DELETE = do_CONNECT = do_POST

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.seen, server.script, server.retry_after = [], [200], ""
    server.origin = f"http://127.0.0.1:{server.server_port}"
    server.url = f"{server.origin}/pay"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def closed():
    return f"http://127.0.0.1:{free_port()}"


def attempt(body, **options):
    """What the engine is told of one attempt at a tool with this body."""
    tool = cf.tool(name=unique("tool"), **{"retry": QUICK, **options})(body)
    return tool.perform("task", Run(b"{}", "key", 1))


def ending(outcome):
    if isinstance(outcome, NotSent):
        return "run again" if outcome.retryable else "no effect"
    return {Returned: "succeeded", Raised: "in doubt"}[type(outcome)]


def plain(**options):
    return httpx.Client(trust_env=False, verify=False, **options)


def post(url, client=None, method="POST", tool=None, **options):
    def body():
        with client or plain() as own:
            http.request(method, url, client=own, **options)

    return attempt(body, **(tool or {}))


def post_async(url, transport, method="POST"):
    async def body():
        async with httpx.AsyncClient(transport=transport, trust_env=False) as client:
            await http.request_async(method, url, client=client, json={})

    return attempt(body)


@pytest.mark.parametrize(
    ("script", "expected", "requests"),
    [
        ([429, 425, 200], "succeeded", 3),
        ([429], "no effect", 3),
        ([429, 402], "no effect", 2),
        ([429, 500], "in doubt", 2),
        ([400], "no effect", 1),
        ([408], "in doubt", 1),
        ([HANG_UP], "in doubt", 1),
    ],
)
def test_the_request_is_repeated_and_never_the_body(api, script, expected, requests):
    api.script = script
    assert ending(post(api.url, json=1)) == expected
    assert api.seen == [("POST", "key", b"1")] * requests
    api.seen.clear()
    assert ending(post_async(api.url, httpx.AsyncHTTPTransport(verify=False))) == expected
    assert api.seen == [("POST", "key", b"{}")] * requests


def test_an_idempotent_tool_is_run_again_whole_after_a_durable_wait(api):
    api.script, api.retry_after = [429], "2.0"
    outcome = post(api.url, tool={"idempotent": True})
    assert (ending(outcome), outcome.error.retry_after, len(api.seen)) == ("run again", 2, 1)


@pytest.mark.parametrize(("header", "sleeps"), [("2.0", [2, 2]), ("58", []), ("9" * 400, [])])
def test_it_waits_as_asked_unless_the_timeout_would_end_it(api, monkeypatch, header, sleeps):
    api.script, api.retry_after, slept = [429], header, []
    # Not time.sleep itself, which the threads of other tests' fixtures call too.
    clock = SimpleNamespace(sleep=slept.append, monotonic=http.time.monotonic)
    monkeypatch.setattr(http, "time", clock)
    outcome = post(api.url, tool={"timeout": 60})
    assert (ending(outcome), slept, len(api.seen)) == ("no effect", sleeps, len(sleeps) + 1)
    assert ("retry=" if sleeps else "timeout") in outcome.error.message


@pytest.mark.parametrize(
    "options", [{"json": Decimal(1)}, {"content": 7}, {"headers": {"A": "b\n"}}, {"jsn": 1}]
)
def test_a_request_that_cannot_be_encoded_is_unsent(api, options):
    assert (ending(post(api.url, **options)), api.seen) == ("no effect", [])


@pytest.mark.parametrize("url", ["pay", "ftp://127.0.0.1/pay", "http://127.0.0.1:port/"])
def test_a_request_to_a_malformed_url_is_unsent(url):
    assert ending(post(url)) == "no effect"


def test_a_stream_is_sent_once_and_an_upload_is_rewound(api):
    api.script = [429, 200]
    assert ending(post(api.url, content=io.BytesIO(b"data"))) == "no effect"
    assert [body for *_, body in api.seen] == [b"data"]
    api.seen.clear()
    assert ending(post(api.url, files={"f": ("f.txt", io.BytesIO(b"contents"))})) == "succeeded"
    assert [b"contents" in body for *_, body in api.seen] == [True, True]


def retrying(inner=None):
    retry = Retry(total=1, backoff_factor=0, allowed_methods=["POST"])
    return RetryTransport(inner or httpx.HTTPTransport(verify=False), retry)


@pytest.mark.parametrize(
    "options",
    [
        dict,
        lambda: {"transport": httpx.HTTPTransport(verify=False, retries=1)},
        lambda: {"transport": retrying()},
        lambda: {"mounts": {"http://": retrying()}},
    ],
)
def test_a_connection_that_httpcore_could_not_make_is_unsent(closed, options):
    outcome = post(closed, plain(**options()))
    assert (ending(outcome), "try 3" in outcome.error.message) == ("no effect", True)


@pytest.mark.parametrize(
    ("script", "expected"),
    [([502, 404], "in doubt"), ([HANG_UP, 404], "in doubt"), ([429, 404], "no effect")],
)
def test_a_refusal_counts_only_if_a_transports_earlier_send_was_refused(api, script, expected):
    api.script = script
    assert ending(post(api.url, plain(mounts={"http://": retrying()}))) == expected
    assert len(api.seen) == 2


def test_a_failed_connection_after_a_hidden_send_is_in_doubt(api, closed):
    class FailingOver(httpx.HTTPTransport):
        def handle_request(self, request):
            super().handle_request(request).close()
            request.url = httpx.URL(closed)
            return super().handle_request(request)

    api.script = [502]
    assert ending(post(api.url, plain(transport=FailingOver(verify=False)))) == "in doubt"
    assert len(api.seen) == 1


@pytest.mark.parametrize(
    ("method", "script", "wrap", "expected", "requests"),
    [
        ("POST", [HANG_UP], None, "in doubt", 1),
        ("POST", [402], None, "no effect", 1),
        ("POST", [429, 200], None, "succeeded", 2),
        ("POST", [502, 404], retrying, "in doubt", 2),
        ("DELETE", [404], None, "in doubt", 1),
    ],
)
def test_aiohttp_gives_no_evidence_but_its_answer(api, method, script, wrap, expected, requests):
    api.script, transport = script, AiohttpTransport(verify=False)
    assert ending(post_async(api.url, wrap(transport) if wrap else transport, method)) == expected
    assert len(api.seen) == requests


def test_a_mock_transports_refusal_counts_and_its_error_does_not(closed):
    def reset(request):
        raise httpx.ConnectError("Reset.")

    refusing = httpx.MockTransport(lambda request: httpx.Response(402))
    assert ending(post(closed, plain(transport=refusing))) == "no effect"
    assert ending(post(closed, plain(transport=httpx.MockTransport(reset)))) == "in doubt"


class Refreshing(httpx.Auth):
    """After any failure it fetches a token, and sends a new copy of the request."""

    def auth_flow(self, request):
        first = yield httpx.Request(request.method, request.url, content=request.content)
        if first.is_error:
            yield httpx.Request("POST", request.url.join("/token"))
            yield httpx.Request(request.method, request.url, content=request.content)


@pytest.mark.parametrize(
    ("auth", "script", "expected"),
    [
        (httpx.DigestAuth("a", "b"), [401, 402], "no effect"),
        (Refreshing(), [401, 402], "no effect"),
        (Refreshing(), [500, 402], "in doubt"),
    ],
)
def test_each_send_of_an_auth_flow_counts(api, auth, script, expected):
    api.script = script
    assert (ending(post(api.url, auth=auth)), len(api.seen)) == (expected, 2)


def test_a_proxy_that_opens_no_tunnel_has_sent_nothing(api, closed):
    api.script = [502]
    assert ending(post(closed.replace("http", "https"), plain(proxy=api.origin))) == "no effect"
    assert {method for method, *_ in api.seen} == {"CONNECT"}
    assert ending(post(api.url, plain(proxy=closed))) == "no effect"
    assert ending(post(closed, plain(proxy=api.origin))) == "in doubt"  # It was handed the request.


@pytest.mark.parametrize(("later", "expected"), [(200, "in doubt"), (400, "no effect")])
def test_a_refusal_does_not_speak_for_a_request_that_came_after_it(api, later, expected):
    def body():
        with plain() as client:
            try:
                http.request("POST", api.url, client=client, json="pay")
            finally:
                with contextlib.suppress(cf.NotExecuted):
                    http.request("POST", api.url, client=client, json="tell")

    api.script = [402, later]
    assert ending(attempt(body)) == expected


def test_requests_that_share_a_client_keep_their_own_evidence(api, closed):
    async def body():
        async with httpx.AsyncClient(trust_env=False, verify=False) as client:
            sends = (http.request_async("POST", url, client=client) for url in (api.url, closed))
            lost, unsent = await asyncio.gather(*sends, return_exceptions=True)
        return [type(lost).__name__, "did not get through" in str(unsent)]

    api.script = [HANG_UP]
    assert attempt(body).value == b'["RemoteProtocolError",true]'
