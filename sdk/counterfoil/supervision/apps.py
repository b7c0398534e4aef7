"""Imports the modules that `--app` names, and explains in one line why one cannot be imported."""

import contextlib
import importlib
import sys
import traceback
from collections.abc import Collection, Iterator
from importlib.machinery import PathFinder
from pathlib import Path

from counterfoil._definitions.decorators import agents, tools
from counterfoil.supervision.errors import StartupError


def load(modules: list[str], reserved: Collection[str] = ()) -> None:
    """`reserved` names the packages of this program, which hide the user's of the same names."""
    for name in modules:
        with explaining(name, reserved):
            importlib.import_module(name)
            for definition in (*agents.values(), *tools.values()):
                definition.document()  # Type hints are resolved only now.
    if not agents:
        raise StartupError(
            f"{' and '.join(modules)} defines no agent. Put @cf.agent on a function there, or "
            "import the module that has one."
        )


def module_name(app: str) -> str:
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


@contextlib.contextmanager
def explaining(name: str, reserved: Collection[str] = ()) -> Iterator[None]:
    """Turn an error in importing this module into a `StartupError`."""
    try:
        yield
    except (Exception, SystemExit) as error:
        why = _explain(name, error, reserved)
        raise StartupError(f"Module {name} cannot be imported. {why}") from None


def _explain(name: str, error: BaseException, reserved: Collection[str]) -> str:
    if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
        return f"It is not in {Path.cwd()}, nor installed. Run the command from its folder."
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if _is_users(frame.filename, reserved)]
    where = f"{theirs[-1].filename}, line {theirs[-1].lineno}: " if theirs else ""
    named = [ours for ours in reserved if f"'{ours}" in str(error)]
    hints = "".join(f" {_shadow_advice(ours)}" for ours in named if _is_shadowed(ours))
    return f"{where}{type(error).__name__}: {error}{hints}"


def _is_users(filename: str, reserved: Collection[str]) -> bool:
    loaded = (sys.modules[name] for name in ("counterfoil", *reserved) if name in sys.modules)
    path, ours = Path(filename), [sys.prefix, *(package.__path__[0] for package in loaded)]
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
