"""What an HTTP error says about trying again: how long to wait, or that it would be no use.

The errors of openai, anthropic, stripe, LiteLLM, httpx, requests, aiohttp, urllib, botocore and
Google's clients are recognised by their attributes, so that none of those is imported.
"""

import contextlib
import email.utils
import math
import re
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from counterfoil._errors import Error
from counterfoil._options import MAX_SECONDS

_PERMANENT = frozenset(
    {400, 401, 402, 403, 404, 405, 406, 407, 410, 411, 412, 413, 414, 415, 416, 417, 422}
    | {426, 428, 431, 451}
)
"""The same request would be refused again. Timeouts, conflicts and rate limits are not here."""
_TRANSIENT_AWS_CODE = re.compile(
    "Throttl|TooManyRequests|ThroughputExceeded|LimitExceeded|SlowDown|RequestTimeout"
    "|PriorRequestNotComplete|TransactionInProgress|TransactionConflict"
)
_GOOGLE_RATE_LIMIT = re.compile("[rR]ateLimitExceeded|RATE_LIMIT_EXCEEDED")
_GOOGLE_DELAY = re.compile(r"(?:retryDelay\W+|retry_delay\s*\{\s*seconds: )([0-9]+(?:\.[0-9]+)?)")
_NUMBER = re.compile(r"[0-9]+(\.[0-9]*)?|\.[0-9]+")  # Servers send fractions, against the RFC.
_LONGEST_WAIT = 86_400.0
"""A server's mistake, such as a timestamp given as seconds, must not park a task for years."""
_MOST_WRAPPERS = 10


@dataclass(frozen=True)
class Advice:
    retry_after: float | None = None
    permanent: bool = False


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds to wait, from headers that can be looked up in lower case.

    A date is measured from the server's own clock, if it gives one.
    """
    if _NUMBER.fullmatch(milliseconds := headers.get("retry-after-ms", "").strip()):
        return float(milliseconds) / 1000
    if _NUMBER.fullmatch(text := headers.get("retry-after", "").strip()):
        return float(text)
    if (until := _date(text)) is None:
        return None
    now = _date(headers.get("date", "")) or datetime.now(UTC)
    return max((until - now).total_seconds(), 0)


def _date(text: str) -> datetime | None:
    try:
        moment = email.utils.parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def advice(error: BaseException, depth: int = 0) -> Advice:
    """Read the advice from this error, or else from the errors that it wraps."""
    if isinstance(error, Error):
        wait = _seconds(getattr(error, "retry_after", None), MAX_SECONDS)
        if wait is not None:
            return Advice(wait)
    wrapped = [advice(e, depth + 1) for e in _wrapped(error)] if depth < _MOST_WRAPPERS else []
    waits = [each.retry_after for each in wrapped if each.retry_after is not None]
    inner = Advice(max(waits, default=None), bool(wrapped) and all(a.permanent for a in wrapped))
    if isinstance(error, Error) and getattr(error, "retryable", False):
        return Advice(inner.retry_after)
    with contextlib.suppress(Exception):  # An attribute of someone else's error may raise.
        if own := _of_response(error):
            # A wrapper may copy the status, and drop the headers or the code that explain it.
            is_copy = any(status_of(e) == status_of(error) for e in _wrapped(error))
            if own.retry_after is not None or not (is_copy or waits):
                return own
    return inner


def _wrapped(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return list(error.exceptions)
    if error.__cause__ is not None:
        return [error.__cause__]
    # With no `from`, it is a wrapper only if the `except` block itself raised it. An error from a
    # call in that block, such as a fallback that times out, has nothing to do with the first one.
    handled = error.__context__
    if handled is None or handled.__traceback__ is None or isinstance(error, OSError):
        return []
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return [handled] if frames and frames[-1] is handled.__traceback__.tb_frame else []


def _of_response(error: BaseException) -> Advice | None:
    """Read the advice in the error's own HTTP response. Return None if it has no status."""
    if (status := status_of(error)) is None:
        return None
    headers = _headers(error)
    # `_content` is the body if it has been read. `text` might read more from the network.
    body = " ".join(str(at(error, name)) for name in ("details", "body", "content"))
    body += str(at(error, "response._content"))[:20_000]
    delay = _GOOGLE_DELAY.search(body) if status in (429, 503) else None
    waits = retry_after(headers), at(error, "retry_after"), delay and float(delay[1])
    for wait in waits:
        if (seconds := _seconds(wait, _LONGEST_WAIT)) is not None:
            return Advice(seconds)
    # AWS reports throttling as 400, and Google and GitHub as 403.
    is_transient = (
        _TRANSIENT_AWS_CODE.search(str(at(error, "response.Error.Code")))
        or (status == 403 and _GOOGLE_RATE_LIMIT.search(body))
        or (status == 403 and headers.get("x-ratelimit-remaining") == "0")
        or headers.get("x-should-retry") == "true"
    )
    return Advice(permanent=status in _PERMANENT and not is_transient)


def status_of(error: BaseException) -> int | None:
    found = [
        at(error, "status_code"),
        at(error, "http_status"),
        at(error, "response.status_code"),
        at(error, "response.ResponseMetadata.HTTPStatusCode"),
    ]
    if hasattr(error, "response") or hasattr(error, "headers"):  # Any error may have a `code`.
        status = at(error, "status")
        found.append(status if isinstance(status, int) else at(error, "code"))
    return next((int(n) for n in found if isinstance(n, int) and 400 <= n < 600), None)


def _headers(error: BaseException) -> dict[str, str]:
    sources = (
        at(error, "response.headers"),
        at(error, "response.ResponseMetadata.HTTPHeaders"),
        at(error, "resp"),
        at(error, "headers"),
        at(error, "litellm_response_headers"),
    )
    pairs = (pair for source in sources if hasattr(source, "items") for pair in source.items())
    return {str(name).lower(): str(value) for name, value in pairs}


def at(value: object, path: str) -> Any:
    """Follow a dotted path through mappings and attributes. Return None if it leads nowhere."""
    for name in path.split("."):
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def _seconds(wait: object, most: float) -> float | None:
    if not isinstance(wait, int | float):
        return None
    seconds = float(min(max(wait, 0), most))
    return None if math.isnan(seconds) else seconds
