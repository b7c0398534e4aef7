"""Tells the user's own code from a library's, by module names and file paths.

The scheduler needs this because an agent's timers and tasks are the same on every replay, and a
library's are not. `background` needs it because a library's thread is usually a long-lived service,
while a tool's own thread may be about to send a request.
"""

import contextlib
import inspect
import os
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

_INTERMEDIARIES = (
    *("asyncio.", "anyio.", "contextlib.", "threading.", "concurrent."),
    *(
        f"counterfoil._runtime.{name}."
        for name in ("asyncio_hooks", "background", "timers", "unawaited")
    ),
)
"""These start timers, tasks and threads on their callers' behalf."""
_STANDARD = sysconfig.get_path("stdlib") + os.sep
_files: dict[str, bool] = {}


def callers(frame: FrameType | None) -> Iterator[FrameType]:
    """Yield the frame, and then its callers."""
    while frame:
        yield frame
        frame = frame.f_back


def closure_values(function: Any) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            yield cell.cell_contents


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def is_context_manager(frame: FrameType) -> bool:
    """Whether the frame only enters a `with` block on behalf of its caller."""
    if module_of(frame) == "contextlib" or frame.f_code.co_name in ("__enter__", "__aenter__"):
        return True
    is_generator = frame.f_code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR)
    return bool(is_generator and frame.f_back and module_of(frame.f_back) == "contextlib")


def is_never_own(module: str) -> bool:
    """Whether the module belongs to the standard library or to Counterfoil."""
    package = module.partition(".")[0]
    return package == "counterfoil" or (package in sys.stdlib_module_names and module != "__main__")


def is_installed(path: str | Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)


def is_own(filename: str, module: dict[str, Any], package: str | None = None) -> bool:
    """Installed code is the user's own only if it uses Counterfoil, or is in `package`."""
    top = str(module.get("__name__", "")).partition(".")[0]
    if top == "counterfoil":
        return False
    if filename not in _files:
        is_library = is_installed(filename) or filename.startswith((_STANDARD, "<frozen"))
        _files[filename] = not is_library or any(map(is_counterfoil, list(module.values())))
    return _files[filename] or (top == package and not is_never_own(top))


def frame_is_own(frame: FrameType, package: str | None = None) -> bool:
    return is_own(frame.f_code.co_filename, frame.f_globals, package)


def is_counterfoil(value: object) -> bool:
    """Whether it is this package, one of its functions, or a step, tool or agent."""
    if type(value) is type(sys):
        name = getattr(value, "__name__", "")
    else:
        name = (value if type(value) is type(is_own) else type(value)).__module__
    return str(name).partition(".")[0] == "counterfoil"


def caller_is_own(package: str | None = None) -> bool | None:
    """Whether the nearest caller outside asyncio and its like is the user's own code.

    None if there is no such caller, as in `create_task(asyncio.sleep(1))`.
    """
    for frame in callers(sys._getframe(1)):
        module = module_of(frame) + "."
        if module == "asyncio.events.":  # The frames above this one only run the loop.
            return None
        if not module.startswith(_INTERMEDIARIES):
            return frame_is_own(frame, package)
    return None
