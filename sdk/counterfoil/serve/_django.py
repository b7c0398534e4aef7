"""Starts the user's Django project in a runner's child, and looks after its database connections.

Django closes and checks connections at the edges of each request, and a runner has no requests.
Left alone, a connection would sit idle until the database dropped it, and the next tool to use it
would fail and be put in doubt. Each child starts Django after its fork, so none is ever shared.

The SDK does not depend on Django, so its modules are looked up by name.
"""

import contextlib
import importlib
import os
import sys
import threading
from pathlib import Path
from typing import Any

from counterfoil.supervision import apps
from counterfoil.supervision.errors import StartupError

SETTINGS_VARIABLE = "DJANGO_SETTINGS_MODULE"

_opened: dict[Any, threading.Thread] = {}
"""Each connection that has been opened, with its thread. Django lists only the current thread's."""
_is_watching = False


def load(modules: list[str]) -> None:
    """Start the project, if there is one, and import these modules from the current folder."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
    if settings := os.environ.get(SETTINGS_VARIABLE):
        with apps.explaining(settings):
            importlib.import_module("django").setup()
    try:
        apps.load(modules)
    except StartupError as error:
        raise StartupError(f"{error}{_advice()}") from None
    close_connections()


def _advice() -> str:
    """What to add to an import error that may come from a project which was not started."""
    if "django.conf" in sys.modules and not sys.modules["django.conf"].settings.configured:
        return f" To start a Django project, set {SETTINGS_VARIABLE}, as in mysite.settings."
    return ""


def _has_database() -> bool:
    """Whether Django's ORM is in use. A module may also have set Django up by itself."""
    global _is_watching
    if not _is_watching and "django.db" in sys.modules:
        _is_watching = bool(sys.modules["django.conf"].settings.configured)
        if _is_watching:
            importlib.import_module("django.db.backends.signals").connection_created.connect(_note)
    return _is_watching


def _note(connection: Any, **_: object) -> None:
    _opened[connection] = threading.current_thread()


def check_connections() -> None:
    """Have each connection tested before its next query, and replaced if it has been dropped."""
    if not _has_database():
        return
    _close_those_of_ended_threads()
    for connection in _opened.copy():
        if not connection.in_atomic_block:
            connection.health_check_enabled, connection.health_check_done = True, False


def close_connections() -> None:
    """Close the connections between two jobs, so that an idle runner holds none."""
    if not _has_database():
        return
    _close_own()
    _close_those_of_ended_threads()
    # The async ORM runs every query in one thread of asgiref's, which outlives the task.
    sync = sys.modules.get("asgiref.sync")
    if sync and any(connection.connection is not None for connection in _opened.copy()):
        sync.SyncToAsync.single_thread_executor.submit(_close_own)


def _close_own() -> None:
    for connection in sys.modules["django.db"].connections.all(initialized_only=True):
        with contextlib.suppress(Exception):  # It may be broken already.
            connection.close()


def _close_those_of_ended_threads() -> None:
    """Async and parallel calls each run in a thread of their own, and leave its connection open."""
    for connection, thread in _opened.copy().items():
        if not thread.is_alive():
            del _opened[connection]
            connection.inc_thread_sharing()
            with contextlib.suppress(Exception):
                connection.close()
