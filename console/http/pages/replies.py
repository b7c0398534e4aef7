"""Makes every form safe to reload, to go back to, and to send twice. Views need do nothing.

A browser sends a POST again when its page is reloaded, and shows an error when that page is gone
back to. So a browser never gets a page as the reply to a form. If a view renders one, such as a
preview, a refusal or the results of a bulk action, the page is saved for a while, and the browser
is redirected to it, at the same address with `?reply=...`.

The same form can still arrive twice, as when a connection drops and the browser tries again. Each
rendering of a page has its own CSRF token, so equal POST data means the same form. If the first
one may have changed something, the view is not called again, and the second gets the first's reply.

Saved pages hold payloads. They are encrypted under a key made from the session's cookie, which the
server does not store, and are not shown after an erasure or a change to the account's roles.

Nothing is saved for a visitor who is not signed in, or while the database is away. `console.js`
turns those pages' history entries into plain links.
"""

import base64
import hashlib
import pickle
import re
import secrets
import zlib
from dataclasses import dataclass
from typing import Any, cast

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.contrib import messages
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.deprecation import MiddlewareMixin

from console.http.cache import TaggedCache
from console.http.pages import errors
from ledger.access.actors import actor_for
from ledger.format import facts as f
from ledger.format.events import Damaged
from ledger.models import Account
from ledger.store import clock, durability, keyfile, reading
from ledger.store.database import Unreachable

SAVED_SECONDS = 3600
_PARAMETER = "reply"
_STILL_RUNNING = errors.ErrorPage(
    409,
    "That form was already sent",
    "It has not been answered yet. Load the page again to see whether it was recorded.",
    retry=True,
)


@dataclass(frozen=True)
class _SavedPage:
    response: HttpResponse
    access: object  # What `_access` returned when the page was rendered.


@dataclass(frozen=True)
class _Submission:
    key: str
    account: Account
    commits_before: int


def shown_once(response: HttpResponse, afterwards: str) -> HttpResponse:
    """Mark a page that holds a new secret. Loading it a second time leads to `afterwards`."""
    response.afterwards = afterwards  # type: ignore[attr-defined]
    return response


class ReplyMiddleware(MiddlewareMixin):
    def process_view(self, request: HttpRequest, *_: Any) -> HttpResponse | None:
        reply = _take_parameter(request)
        if request.method == "POST":
            return _begin(request)
        # A live page polls its own address, and must get the present state.
        if reply and request.method == "GET" and not getattr(request, "htmx", False):
            return _show(request, reply)
        return None

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if submission := getattr(request, "submission", None):
            try:
                return _finish(request, submission, response)
            except Unreachable:
                pass  # The view's own reply is still true.
        return response


def _take_parameter(request: HttpRequest) -> str:
    """Remove the parameter, so that views and the links that they write never see it."""
    if _PARAMETER not in request.GET:
        return ""
    query = request.GET.copy()
    reply = query[_PARAMETER]
    del query[_PARAMETER]
    request.GET, request.META["QUERY_STRING"] = query, query.urlencode()  # type: ignore[assignment]
    return str(reply)


def _begin(request: HttpRequest) -> HttpResponse | None:
    """Claim this form. If it was sent before, return the reply for it."""
    if "csrfmiddlewaretoken" not in request.POST or not isinstance(request.user, Account):
        return None
    sent = [request.get_full_path(), sorted(request.POST.lists())]
    for name, upload in request.FILES.items():
        sent.append([name, hashlib.sha256(upload.read()).hexdigest()])  # type: ignore[union-attr]
        upload.seek(0)  # type: ignore[union-attr]
    store, key = _Store(request), f"form {sent!r}"
    if store.add(key, None):
        submission = _Submission(key, request.user, durability.acknowledged())
        request.submission = submission  # type: ignore[attr-defined]
        return None
    location = store.get(key)
    if location is None:
        return errors.respond(request, _STILL_RUNNING)
    if f"{_PARAMETER}=" not in location:
        messages.info(request, "That form was already sent, so it was not acted on again.")
    return HttpResponseRedirect(location, status=303)


def _finish(request: HttpRequest, submission: _Submission, response: HttpResponse) -> HttpResponse:
    store, status = _Store(request), response.status_code
    wrote = durability.acknowledged() != submission.commits_before
    if "Location" not in response:
        reply = secrets.token_urlsafe(12)
        if store.add(f"page {reply}", _SavedPage(response, _access(submission.account))):
            query = request.GET.copy()
            query[_PARAMETER] = reply
            cookies = response.cookies
            address = f"{request.get_full_path().partition('?')[0]}?{query.urlencode()}"
            response = HttpResponseRedirect(address, status=303)
            response.cookies = cookies
    # A refusal or a preview changed nothing, so sending that form again gets a fresh answer.
    if 400 <= status < 500 or (status == 200 and not wrote):
        store.delete(submission.key)
    else:
        store.set(submission.key, response.get("Location"))
    cast(TaggedCache, cache).delete_expired()
    return response


def _show(request: HttpRequest, reply: str) -> HttpResponse:
    store, key = _Store(request), f"page {reply}"
    saved = store.get(key) if isinstance(request.user, Account) else None
    if isinstance(saved, str):
        messages.info(request, "A secret is shown only once. It has not been changed again.")
        return HttpResponseRedirect(saved)
    if saved is None or saved.access != _access(cast(Account, request.user)):
        if isinstance(request.user, Account):
            messages.info(request, "The reply to that form is out of date. It was not sent again.")
        return HttpResponseRedirect(request.get_full_path())
    response: HttpResponse = saved.response
    if afterwards := getattr(response, "afterwards", None):
        store.set(key, afterwards)
    # The page's script sets its clock by this attribute.
    now = f'data-now="{clock.now().isoformat()}"'.encode()
    response.content = re.sub(rb'data-now="[^"]*"', now, response.content, count=1)
    response.cookies.clear()
    return response


def _access(account: Account) -> object:
    """Return a value that changes when a saved page might show more than the account may see."""
    try:
        erasures = reading.latest_system_events(f.ErasureRequested.TYPE, None, 1)
        actor = actor_for(account)
    except Damaged:  # The page that says so must still be shown.
        return None
    return actor.grants, actor.groups, [event.header.seq for event in erasures]


class _Store:
    """Django's cache, with names and values that only one session's cookie can open."""

    def __init__(self, request: HttpRequest) -> None:
        cookie = request.COOKIES.get(settings.SESSION_COOKIE_NAME, "").encode(errors="replace")
        self._cookie = cookie
        self._cipher = Fernet(base64.urlsafe_b64encode(keyfile.keys().mac("reply key", cookie)))

    def add(self, key: str, value: object) -> bool:
        """Store the value, unless the key is taken."""
        return cache.add(self._name(key), self._encrypt(value), SAVED_SECONDS)

    def set(self, key: str, value: object) -> None:
        cache.set(self._name(key), self._encrypt(value), SAVED_SECONDS)

    def get(self, key: str) -> Any:
        try:
            return pickle.loads(
                zlib.decompress(self._cipher.decrypt(cache.get(self._name(key), b"")))
            )
        except InvalidToken:
            return None

    def delete(self, key: str) -> None:
        cache.delete(self._name(key))

    def _name(self, key: str) -> str:
        content = self._cookie + b"\0" + key.encode(errors="backslashreplace")
        return f"reply:{keyfile.keys().mac('reply name', content).hex()}"

    def _encrypt(self, value: object) -> bytes:
        return self._cipher.encrypt(zlib.compress(pickle.dumps(value)))
