"""The agents that `recovery.py` interrupts. Each leaves word of the process that it hangs in."""

import contextlib
import ctypes
import os
import subprocess
import time
from pathlib import Path

import counterfoil as cf

FOR_EVER = 600


def _arrive(mark: str, pid: int) -> None:
    draft = Path(f"{mark}.draft")
    draft.write_text(str(pid))
    draft.replace(mark)


@cf.step
def hang_once(mark: str) -> None:
    if Path(mark).exists():
        _arrive(f"{mark}.again", os.getpid())
    else:
        _arrive(mark, os.getpid())
        time.sleep(FOR_EVER)


@cf.tool(timeout=FOR_EVER)
def hang(mark: str, how: str) -> None:
    if how == "subprocess":
        with subprocess.Popen(["sleep", str(FOR_EVER)]) as sleeper:
            _arrive(mark, sleeper.pid)
        return
    _arrive(mark, os.getpid())
    if how == "gil":
        ctypes.PyDLL(None).sleep(FOR_EVER)
    while True:
        with contextlib.suppress(BaseException):
            time.sleep(0.05)


@cf.agent
def interrupted(mark: str) -> None:
    hang_once(mark)


@cf.agent
def hung(mark: str, how: str) -> None:
    hang(mark, how)
