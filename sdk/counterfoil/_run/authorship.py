"""Tells the agent's own code from a library's, by the frames that led to a call.

A library's timers, threads and tasks differ from one pass to the next, and the agent's do not.
"""

import os
import sys
import sysconfig
from types import FrameType
from typing import Any

_GO_BETWEENS = ("asyncio.", "anyio.", "contextlib.", "threading.", "concurrent.")
SENDER_HOOKS = "counterfoil._senders."
"""These wrap the starting of tasks and threads too."""
_HOOKS = tuple(f"counterfoil._run.{name}." for name in ("asyncio_hooks", "timers", "strays"))
_STANDARD = sysconfig.get_path("stdlib") + os.sep
_files: dict[str, bool] = {}


def is_own(filename: str, module: dict[str, Any]) -> bool:
    """Installed code counts as the agent's own only if it uses Counterfoil."""
    if filename not in _files:
        installed = "-packages" + os.sep in filename or filename.startswith((_STANDARD, "<frozen"))
        uses_us = any(is_counterfoil(value) for value in list(module.values()))
        is_sdk = module.get("__name__", "").partition(".")[0] == "counterfoil"
        _files[filename] = not is_sdk and (uses_us or not installed)
    return _files[filename]


def is_counterfoil(value: object) -> bool:
    """Whether it is this package, one of its functions, or a step, tool or agent."""
    if type(value) is type(sys):
        name = getattr(value, "__name__", "")
    else:
        name = (value if type(value) is type(is_own) else type(value)).__module__
    return str(name).partition(".")[0] == "counterfoil"


def caller_is_own() -> bool | None:
    """Whether the nearest caller outside asyncio and its like is the agent's own code.

    None if there is no such caller, as in `create_task(asyncio.sleep(1))`.
    """
    frame: FrameType | None = sys._getframe(1)
    while frame:
        module = frame.f_globals.get("__name__", "") + "."
        if module == "asyncio.events.":  # The frames above this one only run the loop.
            return None
        if not module.startswith((*_GO_BETWEENS, *_HOOKS, SENDER_HOOKS)):
            return is_own(frame.f_code.co_filename, frame.f_globals)
        frame = frame.f_back
    return None
