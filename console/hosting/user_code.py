"""Imports the modules that define a user's agents, from the current folder."""

import importlib
import os
import sys
import traceback
from importlib.machinery import PathFinder
from pathlib import Path

from console.hosting import django_guard
from console.startup import SETTINGS_VARIABLE
from counterfoil.hosting import agents, tools
from ledger.errors import StartupError

SAMPLES = "console.demo."


def host(apps: list[str]) -> None:
    """Import the modules behind the Django guard, for a process that will run their agents."""
    own = [_module_name(app) for app in apps if not app.startswith(SAMPLES)]
    django_guard.install({name.partition(".")[0] for name in own})
    load(apps)
    if SETTINGS_VARIABLE in os.environ:  # The guard removed it, so these modules have set it.
        raise StartupError(str(django_guard.DjangoRefused(f"sets {SETTINGS_VARIABLE}")))


def load(apps: list[str]) -> None:
    # Our packages are imported by now, so a folder of the same name here cannot replace them.
    if not all(app.startswith(SAMPLES) for app in apps):
        sys.path.insert(0, str(Path.cwd()))
    for app in apps:
        _import(app if app.startswith(SAMPLES) else _module_name(app))
    if not agents:
        raise StartupError(
            f"{' and '.join(apps)} defines no agent. Put @cf.agent on a function there, or import "
            "the module that has one."
        )


def _module_name(app: str) -> str:
    """A shell completes `agents/refunds.py`, which can only mean `agents.refunds`."""
    path = app.strip()
    name = path.removeprefix("./").removesuffix(".py").strip("/").replace("/", ".")
    if path.startswith("/") or ":" in name or not all(name.split(".")):
        raise StartupError(
            f"--app {app!r} is not a module's name. Run the command from the folder that has the "
            "module, and name it as Python would import it, as in: --app shop.agents"
        )
    if _is_shadowed(top := name.partition(".")[0]):
        raise StartupError(f"--app {app} cannot be imported. {_shadow_advice(top)}")
    return name


def _import(name: str) -> None:
    try:
        importlib.import_module(name)
        for definition in (*agents.values(), *tools.values()):
            definition.document()  # Type hints are resolved only now.
    except (Exception, SystemExit) as error:
        raise StartupError(f"Module {name} cannot be imported. {_explain(name, error)}") from None


def _explain(name: str, error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
        return f"It is not in {Path.cwd()}, nor installed. Run the command from its folder."
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if _is_users(frame.filename)]
    where = f"{theirs[-1].filename}, line {theirs[-1].lineno}: " if theirs else ""
    named = [ours for ours in django_guard.OUR_PACKAGES if f"'{ours}" in str(error)]
    hints = "".join(f" {_shadow_advice(ours)}" for ours in named if _is_shadowed(ours))
    return f"{where}{type(error).__name__}: {error}{hints}"


def _is_users(filename: str) -> bool:
    path = Path(filename)
    ours = Path(sys.modules["counterfoil"].__path__[0]), Path(__file__).parents[1], Path(sys.prefix)
    return path.is_relative_to(Path.cwd()) and not any(map(path.is_relative_to, ours))


def _is_shadowed(package: str) -> bool:
    """Whether this folder has a module whose name an imported one has taken."""
    here = PathFinder.find_spec(package, [str(Path.cwd())])
    taken = sys.modules.get(package)
    return bool(here and taken and here.origin != getattr(taken, "__file__", None))


def _shadow_advice(package: str) -> str:
    return (
        f"Counterfoil uses a module named {package} too, which hides the one in this folder. "
        "Rename yours, or move it inside a package of your own."
    )
