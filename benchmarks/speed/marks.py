"""Lets code in any process say that it has got somewhere, and when."""

import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def _file(name: str) -> Path:
    return Path(os.environ["BENCH_FOLDER"], f"{name}.marks")


def mark(name: str) -> None:
    now = time.monotonic()
    with _file(name).open("a") as file:
        file.write(f"{now}\n")


def times(name: str) -> list[float]:
    return [float(line) for line in _file(name).read_text().split()] if _file(name).exists() else []


def act_and_die_once(name: str) -> None:
    mark(name)
    if len(times(name)) == 1:
        os.kill(os.getpid(), signal.SIGKILL)


def until(condition: Callable[[], T], what: str, every: float = 0.02) -> T:
    give_up = time.monotonic() + 900
    while not (value := condition()):
        if time.monotonic() > give_up:
            sys.exit(f"Gave up waiting for {what}.")
        time.sleep(every)
    return value


def reached(name: str) -> float:
    return until(lambda: times(name), name)[-1]
