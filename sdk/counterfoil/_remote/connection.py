"""Sends the protocol's requests. All are safe to repeat, so it retries until one is answered."""

import functools
import json
import logging
import random
import time
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx
from pydantic import BaseModel, ValidationError

from counterfoil._errors import DefinitionError, Error, RequestRefused, Unreachable
from counterfoil.protocol import messages as m

log = logging.getLogger("counterfoil")

R = TypeVar("R", bound=BaseModel)

TIMEOUT = 30.0
MAX_PAUSE = 5.0
_TRY_AGAIN = (408, 425, 429)
_NO_SERVER = (*range(200, 400), 404, 405)
"""What a gateway may answer while the server behind it is being replaced."""
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Connection:
    """Without `retry_faults`, an error in the server's own code is raised as a refusal."""

    def __init__(
        self,
        url: str,
        token: str,
        patience: float,
        http: httpx.Client | None = None,
        *,
        timeout: float = TIMEOUT,
        retry_faults: bool = True,
    ) -> None:
        self.url, self.patience, self._retry_faults = _root(url), patience, retry_faults
        token = token.strip() if isinstance(token, str) else ""
        if not (token and token.isascii() and token.isprintable()):
            raise DefinitionError(
                "cf.Client needs a token. Make one with: counterfoil token add NAME"
            )
        self._headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            m.IGNORABLE_HEADER: ", ".join(m.IGNORABLE_FIELDS),
        }
        self._owned, self._has_answered = http is None, False
        self.last_failure = ""
        self._http = http or httpx.Client(
            timeout=timeout,
            limits=httpx.Limits(max_connections=None, keepalive_expiry=1),
            trust_env=urlsplit(self.url).hostname not in _LOOPBACK,
        )

    def post(
        self,
        path: str,
        holder: str,
        message: m.HolderRequest,
        reply_type: type[R],
        patience: float | None = None,
    ) -> tuple[R, float]:
        """Send a request on behalf of a holder."""
        message = message.model_copy(update={"holder": holder, "encoding": "stored"})
        return self.exchange(path, message, reply_type, patience)

    def exchange(
        self,
        path: str,
        message: m.RequestMessage,
        reply_type: type[R],
        patience: float | None = None,
    ) -> tuple[R, float]:
        """Return the reply, and the monotonic time at which the request that got it was sent."""
        body = message.model_dump(exclude_unset=True, warnings=False)
        content = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        give_up = time.monotonic() + (self.patience if patience is None else patience)
        pause, warned = 0.05, False
        while True:
            sent_at = time.monotonic()
            reply = self._send(path, content)
            if isinstance(reply, dict):
                return _parse(reply_type, reply), sent_at
            self.last_failure = reply
            if time.monotonic() >= give_up:
                raise Unreachable(
                    f"Counterfoil at {self.url} cannot be reached ({reply}), so nothing more ran. "
                    "Enter the task again once it is back."
                )
            if pause > 1 and not warned:
                log.warning("Counterfoil at %s cannot be reached (%s). Trying on.", self.url, reply)
                warned = True
            time.sleep(max(min(pause * random.uniform(0.5, 1), give_up - time.monotonic()), 0))
            pause = min(pause * 2, MAX_PAUSE)

    def _send(self, path: str, content: bytes) -> dict[str, Any] | str:
        """Return the reply, or a description of a failure that is worth retrying."""
        try:
            url = _parsed(f"{self.url}/api/v1/remote/{path}")
            response = self._http.post(
                url, content=content, headers=self._headers, follow_redirects=False
            )
        except httpx.RequestError as error:
            return f"{type(error).__name__}: {error}"
        status = response.status_code
        try:
            reply = response.json()
        except ValueError:
            reply = None
        is_fault = isinstance(reply, dict) and reply.get("code") == "internal_error"
        if (status >= 500 or status in _TRY_AGAIN) and (self._retry_faults or not is_fault):
            return f"it answered {status}"
        if status == 200 and isinstance(reply, dict):
            self._has_answered = True
            return reply
        if isinstance(reply, dict) and "code" in reply and "detail" in reply:
            raise RequestRefused(status, reply["code"], reply["detail"])
        if self._has_answered and status in _NO_SERVER:
            return f"something else answered {status}"
        detail = f"{self.url} answered {status}, and not as Counterfoil does. Check the address."
        raise RequestRefused(status, "not_counterfoil", detail)

    def close(self) -> None:
        if self._owned:
            self._http.close()


_parsed = functools.lru_cache(maxsize=1024)(httpx.URL)
"""A task asks for the same few addresses again and again, and httpx is slow to parse one."""


def _parse(reply_type: type[R], reply: dict[str, Any]) -> R:
    try:
        return reply_type.model_validate(reply)
    except ValidationError:
        what = repr(reply["do"]) if "do" in reply else "in a form that is not known here"
        raise Error(f"The server answered {what}. Upgrade the SDK.") from None


def _root(url: str) -> str:
    root = str(url).strip().rstrip("/").removesuffix("/api/v1")
    try:
        parts = urlsplit(root)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not (usable and root.isprintable()) or parts.query or parts.fragment or parts.username:
        raise DefinitionError(
            "cf.Client needs the console's address, such as https://counterfoil.example.com."
        )
    return root
