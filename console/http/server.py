"""Runs the site under gunicorn, on a socket that is already listening."""

import gc
import os
import socket
from typing import Any

from django.core.wsgi import get_wsgi_application
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger

from console.http import postponing
from console.http.api.formats import UNKNOWN_LENGTH
from console.http.shortcut import TOKEN_PATHS
from ledger.store import writer
from ledger.store.database import reconnect
from workers.broker import Waker


class _Log(Logger):  # type: ignore[misc]
    """Sends gunicorn's own log lines through our handlers and formats."""

    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        self.error_log.handlers.clear()
        self.error_log.propagate = True


class WebServer(BaseApplication):  # type: ignore[misc]
    def __init__(self, listener: socket.socket) -> None:
        self._descriptor = listener.detach()
        super().__init__()

    def load_config(self) -> None:
        options = {
            "bind": f"fd://{self._descriptor}",
            "worker_class": postponing.Worker,
            "workers": min(os.cpu_count() or 1, 4),
            "threads": 4,
            # Node's fetch fails on a connection that is closed after gunicorn's 2 idle seconds.
            "keepalive": 30,
            "preload_app": True,
            "graceful_timeout": 5,
            "loglevel": "warning",
            "logger_class": _Log,
            "control_socket_disable": True,
            "pre_fork": lambda arbiter, worker: reconnect(),
            "post_fork": lambda arbiter, worker: writer.on_ready.append(Waker()),
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        django = get_wsgi_application()

        def application(environ: dict[str, Any], start_response: Any) -> Any:
            # Django takes a body with no Content-Length for an empty one. Given a length that is
            # never reached, it reads until gunicorn has decoded the last chunk.
            takes_json = environ["PATH_INFO"].startswith(TOKEN_PATHS)
            if "HTTP_TRANSFER_ENCODING" in environ and takes_json:
                environ.setdefault("CONTENT_LENGTH", str(UNKNOWN_LENGTH))
            return django(environ, start_response)

        get_resolver().url_patterns  # noqa: B018 - Import the views once, before forking.
        gc.freeze()  # Otherwise a full collection would scan all of that during a request.
        gc.set_threshold(50_000)  # Most of what a request makes is freed before this is reached.
        return application
