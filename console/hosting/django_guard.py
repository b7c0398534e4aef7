"""Keeps hosted code from using Django, since in a worker Django is set up as Counterfoil's.

Such code would read our settings and query our tables while taking them for its own. This prevents
that mistake. It is not a sandbox: hosted code is trusted.

- The user's own modules cannot import the parts of Django that depend on a project. They get an
  `ImportError`, so code that only probes for Django carries on as if it were not installed.
- Installed libraries may import anything, but nobody else may set Django up, define a model, or
  reach the database through it.
"""

import builtins
import functools
import importlib
import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from types import FrameType, ModuleType
from typing import Any, NoReturn

import django
from django.apps import apps
from django.db.backends.base.base import BaseDatabaseWrapper

from console.startup import SETTINGS_VARIABLE, WAY_FOR_DJANGO

_PROJECT_MODULES = tuple(
    f"django.{name}."
    for name in (
        *("apps", "conf", "contrib", "db", "shortcuts", "tasks", "template.loader", "urls"),
        *(f"core.{part}" for part in ("asgi", "cache", "mail", "management", "signing", "wsgi")),
        "core.files.storage",
    )
)
OUR_PACKAGES = ("approvals", "console", "ledger", "workers")
_LIBRARIES = {"django", "guardian", "allauth", *sys.stdlib_module_names}


class DjangoRefused(ImportError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"Hosted code cannot use Django, but this code {what}. In a worker, Django's settings "
            f"and database are Counterfoil's own, and not your project's. {WAY_FOR_DJANGO}"
        )


def install(packages: Collection[str]) -> None:
    """Guard Django until this process ends. `packages` count as the user's even if installed."""
    # A tool's subprocess would inherit this, and a project's manage.py only sets a default.
    os.environ.pop(SETTINGS_VARIABLE, None)
    _guard_imports(packages)
    django.setup = lambda *args, **kwargs: _refuse("calls django.setup()")
    register, connect = apps.register_model, BaseDatabaseWrapper.ensure_connection
    apps.register_model = _only_for_us(register, "defines a model")  # type: ignore[method-assign]
    # Django calls this before every query and transaction.
    BaseDatabaseWrapper.ensure_connection = _only_for_us(connect, "uses its database")  # type: ignore[method-assign]


def _refuse(what: str) -> NoReturn:
    raise DjangoRefused(what)


def _guard_imports(packages: Collection[str]) -> None:
    """Wrap `import` itself. Django is loaded already, so no import hook would be called."""
    statement, function = builtins.__import__, importlib.import_module

    def check(names: Sequence[str], importer: Mapping[str, Any]) -> None:
        for name in names:
            if f"{name}.".startswith(_PROJECT_MODULES) and _is_users(importer, packages):
                _refuse(f"imports {name}")

    def import_statement(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        if level == 0 and name.startswith("django"):
            members = [f"{name}.{member}" for member in fromlist or ()]
            check([name, *members], sys._getframe(1).f_globals)
        return statement(name, globals, locals, fromlist, level)

    def import_module(name: str, package: str | None = None) -> ModuleType:
        check([name], sys._getframe(1).f_globals)
        return function(name, package)

    builtins.__import__, importlib.import_module = import_statement, import_module


def _is_users(module: Mapping[str, Any], packages: Collection[str]) -> bool:
    package, file = _package(module), str(module.get("__file__") or "")
    if package in (*OUR_PACKAGES, *_LIBRARIES, "counterfoil"):
        return False
    return package in packages or not ("/site-packages/" in file or "/dist-packages/" in file)


def _only_for_us(function: Callable[..., Any], what: str) -> Callable[..., Any]:
    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        frame: FrameType | None = sys._getframe(1)
        while frame and _package(frame.f_globals) in _LIBRARIES:
            frame = frame.f_back
        if not (frame and _package(frame.f_globals) in OUR_PACKAGES):
            _refuse(what)
        return function(*args, **kwargs)

    return guarded


def _package(module: Mapping[str, Any]) -> str:
    return str(module.get("__name__")).partition(".")[0]
