"""What one attempt reports when a real client raises, against a provider on loopback."""

import asyncio
import contextlib
import subprocess
import sys
import threading
import urllib.error

import aiohttp
import anthropic
import botocore.exceptions
import httpx
import openai
import pytest
import requests

import counterfoil as cf
from counterfoil import http
from counterfoil.protocol import NotSent, Raised, Returned, Run
from tests.sdk.providers import clients
from tests.sdk.providers.provider import CHAT, HANG_UP, MESSAGE
from tests.support.waiting import free_port, unique


def attempt(body, **options):
    return cf.tool(name=unique("tool"), **options)(body).perform("task", Run(b"{}", "key", 1))


def ending(body, **options):
    if isinstance(outcome := attempt(body, **options), NotSent):
        return "run again" if outcome.retryable else "no effect"
    return {Returned: "succeeded", Raised: "in doubt"}[type(outcome)]


def answers(provider, *statuses, body=None):
    provider.script = [(status, {"retry-after-ms": "1"}, body or {}) for status in statuses]


def with_aiohttp(url):
    async def post():
        async with aiohttp.ClientSession() as session, session.post(url) as response:
            response.raise_for_status()

    asyncio.run(post())


def with_async_httpx(url):
    async def post():
        async with httpx.AsyncClient() as client:
            (await client.post(url)).raise_for_status()

    asyncio.run(post())


@pytest.fixture(
    params=[
        (clients.chat, openai.APIError),
        (clients.messages, anthropic.APIError),
        (clients.converse, (botocore.exceptions.ClientError, botocore.exceptions.BotoCoreError)),
        (clients.with_httpx, httpx.HTTPError),
        (with_async_httpx, httpx.HTTPError),
        (clients.with_requests, requests.RequestException),
        (clients.with_urllib, (urllib.error.URLError, ConnectionResetError)),
        (with_aiohttp, aiohttp.ClientError),
    ],
    ids=lambda param: param[0].__name__,
)
def client(request):
    """A way to send a POST, and the broadest classes of the errors that it raises."""
    return request.param


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ([402], "no effect"),
        ([409], "no effect"),
        ([429, 402], "no effect"),
        ([500], "in doubt"),
        ([HANG_UP], "in doubt"),
        ([200, 402], "in doubt"),
        ([503, 402], "in doubt"),
        ([HANG_UP, 402], "in doubt"),
    ],
    ids=str,
)
def test_a_refusal_is_believed_only_if_no_request_may_have_acted(
    provider, client, statuses, expected
):
    send, errors = client

    def body():
        for _ in statuses[1:]:
            with contextlib.suppress(Exception):
                send(provider.url)
        send(provider.url)

    answers(provider, *statuses)
    assert (ending(body, refusals=errors), provider.requests) == (expected, len(statuses))


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize(
    ("send", "error"),
    [
        (clients.with_requests, requests.ConnectionError),
        (clients.with_httpx, httpx.ConnectError),
        (with_aiohttp, aiohttp.ClientConnectorError),
    ],
)
def test_a_failed_connection_speaks_only_for_itself(provider, scheme, send, error):
    closed = f"{scheme}://127.0.0.1:{free_port()}"
    answers(provider, 200)
    assert ending(lambda: send(closed), retryable=error) == "run again"
    assert ending(lambda: [send(provider.url), send(closed)], retryable=error) == "in doubt"


class Declined(Exception):
    pass


class Busy(Declined):
    pass


def raising(error):
    def body():
        raise error

    return body


def test_a_read_is_harmless_and_a_target_may_refuse_in_the_body_of_a_200(provider):
    def body():
        httpx.get(provider.url)
        raise Declined(httpx.post(provider.url).json()["error"])

    answers(provider, 200, body={"error": "No funds"})
    outcome = attempt(body, refusals=Declined)
    assert isinstance(outcome, NotSent)
    assert (outcome.error.type, outcome.error.message) == ("Declined", "No funds")


def test_a_refused_read_does_not_speak_for_the_write_before_it(provider):
    def body():
        httpx.post(provider.url)
        httpx.get(provider.url).raise_for_status()

    answers(provider, 200, 429)
    outcome = attempt(body, retryable=httpx.HTTPStatusError)
    assert isinstance(outcome, Raised) and outcome.stopped
    assert "also sent a POST request, which was answered 200" in outcome.message


def test_a_request_in_a_finally_block_counts(provider):
    def body():
        try:
            raise Declined(httpx.post(provider.url).status_code)
        finally:
            httpx.post(provider.url)

    answers(provider, 402, 200)
    assert ending(body, refusals=Declined) == "in doubt"


def test_a_request_that_a_thread_sends_after_the_refusal_counts(provider):
    refused = threading.Event()

    def body():
        threading.Thread(target=lambda: refused.wait() and httpx.post(provider.url)).start()
        clients.with_httpx(provider.url)

    answers(provider, 402, 200)
    assert ending(body, refusals=lambda error: refused.set() or True) == "in doubt"
    assert provider.requests == 2


def test_a_thread_that_is_still_running_leaves_the_call_in_doubt():
    release = threading.Event()

    def body():
        threading.Thread(target=lambda: release.wait(30)).start()
        raise Declined

    outcome = attempt(body, refusals=Declined, timeout=0.2)
    release.set()
    assert isinstance(outcome, Raised) and not outcome.stopped


def test_a_function_cannot_overrule_counterfoils_own_doubt(provider):
    answers(provider, 409)
    options = {"refusals": lambda error: True}
    assert ending(lambda: http.request("POST", provider.url), **options) == "in doubt"


@pytest.mark.parametrize(
    ("error", "options", "expected"),
    [
        (Busy(), {"refusals": Declined, "retryable": Busy}, "run again"),
        (Busy(), {"refusals": Busy, "retryable": Declined}, "no effect"),
        (Busy(), {"refusals": lambda error: True, "retryable": [Busy]}, "run again"),
        (Busy("no"), {"refusals": (KeyError, lambda error: str(error) == "no")}, "no effect"),
        (Busy(), {"refusals": lambda error: error.missing}, "in doubt"),
        (Declined(), {"refusals": Busy}, "in doubt"),
        (asyncio.CancelledError(), {"refusals": lambda error: True}, "in doubt"),
    ],
)
def test_which_option_an_error_matches(error, options, expected):
    assert ending(raising(error), **options) == expected


@pytest.mark.parametrize(
    "given",
    [
        True,
        "CardError",
        Declined(),
        dict,
        asyncio.sleep,
        lambda: True,
        cf.Error,
        Exception,
        OSError,
    ],
)
def test_an_option_that_cannot_work_is_refused_where_it_is_written(given):
    with pytest.raises(cf.DefinitionError, match="refusal"):
        cf.tool(name=unique("tool"), refusals=given)(raising(Declined()))


@pytest.mark.parametrize(("status", "requests"), [(500, 1), (HANG_UP, 1), (429, 2)])
def test_botocore_resends_in_a_tool_only_what_was_refused(provider, status, requests):
    answers(provider, status, 200)
    attempt(lambda: clients.converse(provider.url, attempts=2))
    assert provider.requests == requests


def resending_openai(url, **options):
    with openai.OpenAI(base_url=url, api_key="none", **options) as client:
        client.chat.completions.create(model="any", messages=clients.SAID)


def resending_anthropic(url, **options):
    async def create():
        async with anthropic.AsyncAnthropic(base_url=url, api_key="none", **options) as client:
            await client.messages.create(model="any", max_tokens=50, messages=clients.SAID)

    asyncio.run(create())


@pytest.mark.parametrize(
    ("send", "reply"), [(resending_openai, CHAT), (resending_anthropic, MESSAGE)], ids=["o", "a"]
)
class TestClientsThatResend:
    def test_they_resend_outside_a_tool(self, provider, send, reply):
        answers(provider, 500, 200, body=reply)
        send(provider.url)
        assert provider.requests == 2

    @pytest.mark.parametrize(
        ("status", "error"), [(500, "InternalServerError"), (HANG_UP, "APIConnectionError")]
    )
    def test_a_request_that_may_have_acted_is_sent_once(self, provider, send, reply, status, error):
        answers(provider, status, 200, body=reply)
        outcome = attempt(lambda: send(provider.url))
        assert (type(outcome), outcome.type, provider.requests) == (Raised, error, 1)

    def test_a_refused_request_is_still_sent_again(self, provider, send, reply):
        answers(provider, 429, 200, body=reply)
        assert (ending(lambda: send(provider.url)), provider.requests) == ("succeeded", 2)

    def test_so_is_one_with_an_idempotency_key(self, provider, send, reply):
        answers(provider, 500, 200, body=reply)
        assert ending(lambda: send(provider.url, default_headers={"Idempotency-Key": "k"})) == (
            "succeeded"
        )

    def test_max_retries_turns_it_off_altogether(self, provider, send, reply):
        answers(provider, 429, 200, body=reply)
        outcome = attempt(lambda: send(provider.url, max_retries=0))
        assert (outcome.type, provider.requests) == ("RateLimitError", 1)


LATE_IMPORT = """
import sys
import counterfoil as cf
from counterfoil.protocol import Run

@cf.tool(refusals=lambda error: True)
def pay():
    assert "httpx2" not in sys.modules
    import httpx2
    httpx2.post(sys.argv[1])
    httpx2.post(sys.argv[1]).raise_for_status()

print(pay.perform("task", Run(b"{}", "key", 1)).message)
"""


def test_a_client_that_the_tool_itself_imports_is_seen_too(provider):
    answers(provider, 200, 402)
    said = subprocess.check_output([sys.executable, "-c", LATE_IMPORT, provider.url], text=True)
    assert "also sent a POST request" in said
