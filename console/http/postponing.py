"""Lets a view put off its answer without keeping one of the web server's threads.

The view returns a `Later`. The worker sets the connection aside, unanswered, and the thread goes on
to other requests. When it is told to, the worker sends the same request through the site again,
without its body, and the view finds what it had kept with `resumed`.
"""

import functools
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from django.http import HttpRequest, HttpResponse
from gunicorn.workers.gthread import ThreadWorker

MOST_POSTPONED = 800
"""For each process. It takes 1,000 connections, and some must be left for other requests."""

_MAY, _KEPT = "counterfoil.may_postpone", "counterfoil.kept"


class Later(HttpResponse):
    """`when` is given a function, which it must call once, from any thread, to resume the view."""

    def __init__(self, kept: object, when: Callable[[Callable[[], None]], None]) -> None:
        super().__init__(status=503)  # Nobody sees it. Middleware must not take it for a success.
        self._has_been_logged = True  # Django logs every 5xx that does not say this.
        self.kept, self.when = kept, when


def may_postpone(request: HttpRequest) -> bool:
    """False if the server is stopping, or has too many requests set aside."""
    return bool(request.META.get(_MAY))


def resumed(request: HttpRequest) -> Any:
    """What the view kept, or None for a new request."""
    return request.META.get(_KEPT)


def has_hung_up(request: HttpRequest) -> bool:
    if (connection := request.META.get("gunicorn.socket")) is None:
        return False
    try:
        return not connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except BlockingIOError:
        return False
    except OSError:
        return True


class _Postponed(Exception):
    """Takes a `Later` out through gunicorn, before it has written anything."""


class Worker(ThreadWorker):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._local = threading.local()
        self._postponed: dict[Any, tuple[Any, Later]] = {}
        """By connection, the request and what its view returned."""

    def load_wsgi(self) -> None:
        super().load_wsgi()
        self.wsgi: Any = functools.partial(self._run_site, self.wsgi)

    def _run_site(self, site: Any, environ: dict[str, Any], start_response: Any) -> Any:
        environ[_MAY] = self.alive and len(self._postponed) < MOST_POSTPONED
        environ[_KEPT] = vars(self._local).pop("kept", None)
        response = site(environ, start_response)
        if isinstance(response, Later):
            response.close()
            raise _Postponed(response)
        return response

    def handle_request(self, req: Any, conn: Any) -> bool:
        try:
            return bool(super().handle_request(req, conn))
        except _Postponed as postponed:
            conn.postponed = req, postponed.args[0]
            return False

    def _handle_again(self, req: Any, conn: Any, later: Later) -> bool:
        self._local.kept = later.kept
        try:
            return bool(self._keepalive_after(conn, self.handle_request(req, conn)))
        finally:
            vars(self._local).pop("kept", None)

    # The rest runs in the worker's main thread.

    def finish_request(self, conn: Any, fs: Future[Any]) -> None:
        if (postponed := vars(conn).pop("postponed", None)) is None:
            super().finish_request(conn, fs)
            return
        self._postponed[conn] = postponed
        if self.alive:
            postponed[1].when(lambda: self.method_queue.defer(self._resume, conn))
        else:
            self._resume(conn)

    def _resume(self, conn: Any) -> None:
        if postponed := self._postponed.pop(conn, None):
            req, later = postponed
            future = self.tpool.submit(self._handle_again, req, conn, later)
            finish = functools.partial(self.method_queue.defer, self.finish_request, conn)
            future.add_done_callback(finish)

    def handle_exit(self, sig: int, frame: Any) -> None:
        """Have every view that is waiting give what answer it can."""
        super().handle_exit(sig, frame)
        self.method_queue.defer(self._resume_all)

    def _resume_all(self) -> None:
        for conn in list(self._postponed):
            self._resume(conn)
