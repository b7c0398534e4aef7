"""The HTTP requests of one attempt at a tool, and whether they bear out a refusal.

An exception such as a declined card speaks only for the request that raised it. If the tool, or
its client's own retry loop, sent another that may have acted, the call as a whole is in doubt.
"""

import contextlib
from dataclasses import dataclass

from counterfoil._http import retry_advice

REFUSALS = frozenset(
    {400, 401, 402, 403, 404, 405, 406, 410, 411, 413, 414, 415, 422, 425, 429, 431}
)
"""Not 408, which some servers send while a slow handler goes on to act. Not 409, with which a
target may say that an earlier request with this key is still at work."""
READS = ("GET", "HEAD", "OPTIONS")
_UNKNOWN = (408, 500, 502, 504)
"""With these, the server says that it does not know what became of the request."""


@dataclass(eq=False)
class SentRequest:
    method: str
    status: int | None = None
    """None until it is answered, and for good if the answer is lost."""
    never_left: bool = False

    @property
    def may_have_acted(self) -> bool:
        return not (self.never_left or self.method in READS or self.status in REFUSALS)


class Traffic:
    def __init__(self) -> None:
        self.requests: list[SentRequest] = []
        self._refusal: BaseException | None = None
        self._refused: SentRequest | None = None

    def begin(self, method: str) -> SentRequest:
        self.requests.append(request := SentRequest(method.upper()))
        return request

    def note_refusal(self, error: BaseException) -> None:
        """Note that the tool has just raised an error that it declares to be a refusal."""
        self._refusal, self._refused = error, self._source_of(error)

    def _source_of(self, error: BaseException) -> SentRequest | None:
        """Find the request that raised the error, if one of those that we saw can have."""
        if (status := _status_of(error)) is not None:
            return next((each for each in self.requests[::-1] if each.status == status), None)
        if not self.requests:
            return None
        last = self.requests[-1]
        if last.status is None:
            return last
        if _is_connection_error(error):
            return None  # It failed before a request was written, as in a TLS handshake.
        # Some targets refuse in the body of a 200. An error status is the likelier source.
        return next((each for each in self.requests[::-1] if (each.status or 0) >= 400), last)

    def doubt(self) -> str | None:
        """Say why the noted refusal does not prove that nothing happened, if it does not."""
        if self._refusal is None:
            return None
        refused = self._refused
        status = refused.status if refused else _status_of(self._refusal)
        if status in _UNKNOWN:
            return f"a target that answers {status} may still have acted"
        if refused and status is None and not refused.never_left:
            return f"its {refused.method} request was sent and never answered"
        for request in self.requests:
            if request is not refused and request.may_have_acted:
                answer = f"was answered {request.status}" if request.status else "had no answer"
                return f"the tool also sent a {request.method} request, which {answer}"
        return None


def _is_connection_error(error: BaseException | None) -> bool:
    seen = set()
    while error is not None and id(error) not in seen:
        if isinstance(error, OSError):
            return True
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return False


def _status_of(error: BaseException) -> int | None:
    with contextlib.suppress(Exception):  # An attribute of someone else's error may raise.
        return retry_advice.status_of(error)
    return None
