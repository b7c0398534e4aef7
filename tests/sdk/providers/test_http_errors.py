"""What is made of the errors that real clients raise."""

import httpx
import pytest

import counterfoil as cf
from counterfoil._results import outcomes
from tests.sdk.providers import clients

CLIENTS = [
    clients.chat,
    clients.messages,
    clients.converse,
    clients.with_httpx,
    clients.with_requests,
    clients.with_urllib,
]
NOON = "Mon, 01 Mar 2027 12:00:00 GMT"


@pytest.fixture
def advice(provider):
    """The least wait and whether to give up, after that answer."""

    def advice(ask, status, headers=None, body=None):
        provider.script = [(status, headers or {}, body or {})]
        try:
            ask(provider.url)
        except Exception as error:
            raised = outcomes.raised(error)
        return raised.retry_after, raised.permanent

    return advice


@pytest.mark.parametrize("ask", CLIENTS)
def test_each_clients_error_is_understood(advice, ask):
    assert advice(ask, 429, {"Retry-After": "30"}) == (30, False)
    assert advice(ask, 503) == (None, False)
    assert advice(ask, 400) == (None, True)


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"retry-after": "1.5"}, 1.5),
        ({"Retry-After": "2", "Retry-After-Ms": "1250"}, 1.25),
        ({"Retry-After": NOON.replace(":00 ", ":45 "), "Date": NOON}, 45),
        ({"Retry-After": "1800000000"}, 86_400),
        ({"Retry-After": "soon", "Retry-After-Ms": "-1"}, None),
    ],
)
def test_each_form_of_retry_after(advice, headers, wait):
    assert advice(clients.with_requests, 429, headers) == (wait, False)


def test_only_a_refusal_of_the_request_itself_is_permanent(advice):
    statuses = 400, 401, 403, 404, 408, 409, 413, 422, 424, 425, 429, 500, 529
    permanent = [status for status in statuses if advice(clients.with_requests, status)[1]]
    assert permanent == [400, 401, 403, 404, 413, 422]


def test_a_rate_limit_under_another_status_is_not_permanent(advice):
    ask, throttled = clients.with_httpx, {"x-amzn-ErrorType": "ThrottlingException"}
    assert advice(clients.converse, 400, throttled) == (None, False)
    assert advice(ask, 403, {"Retry-After": "60"}) == (60, False)
    assert advice(ask, 403, {"X-RateLimit-Remaining": "0"}) == (None, False)
    google = {"error": {"errors": [{"reason": "userRateLimitExceeded"}]}}
    assert advice(ask, 403, body=google) == (None, False)


def test_google_gives_its_wait_in_the_body(advice):
    info = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "34.5s"}
    assert advice(clients.with_httpx, 429, body={"error": {"details": [info]}}) == (34.5, False)


def with_from(url):
    try:
        clients.with_httpx(url)
    except httpx.HTTPError as error:
        raise RuntimeError("The model failed.") from error


def without_from(url):
    try:
        with_from(url)
    except RuntimeError:
        raise LookupError("No answer.") from None


def copying_the_status(url):
    try:
        clients.with_httpx(url)
    except httpx.HTTPStatusError as error:
        wrapper = RuntimeError("The model failed.")
        wrapper.status_code = error.response.status_code
        raise wrapper from error


def in_a_group(url):
    try:
        clients.with_httpx(url)
    except httpx.HTTPError as error:
        raise ExceptionGroup("One failed.", [error]) from None


@pytest.mark.parametrize("ask", [with_from, without_from, copying_the_status, in_a_group])
def test_a_wrapper_says_what_its_cause_said(advice, ask):
    assert advice(ask, 429, {"Retry-After": "30"}) == (30, False)
    assert advice(ask, 422) == (None, True)


def test_a_fallback_that_fails_is_judged_by_itself(advice):
    def fallback():
        raise RuntimeError("It is away for now.")

    def ask(url):
        try:
            clients.with_httpx(url)
        except httpx.HTTPError:
            fallback()

    assert advice(ask, 404) == (None, False)


def test_a_step_may_ask_to_be_tried_again_after_any_status(advice):
    def ask(url):
        try:
            clients.with_httpx(url)
        except httpx.HTTPError as error:
            raise cf.NotExecuted("It is not there yet.", retryable=True) from error

    assert advice(ask, 404) == (None, False)


def test_an_error_that_is_not_about_http_is_tried_again():
    error = RuntimeError()
    error.code, error.__cause__ = 404, error
    assert not outcomes.raised(error).permanent
