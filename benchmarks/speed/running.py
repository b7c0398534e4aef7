"""Starts the processes of a system under test, and reads what they use."""

import contextlib
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.speed import marks


@contextlib.contextmanager
def running(*commands: tuple[str, ...]) -> Iterator[list[psutil.Popen]]:
    """Each is a module and its arguments. It is ready once it says that it runs or listens."""
    with contextlib.ExitStack() as stack:
        started = []
        for command in commands:
            log = stack.enter_context(tempfile.NamedTemporaryFile())
            process = psutil.Popen([sys.executable, "-m", *command], stdout=log, stderr=log)
            stack.callback(_stop, process)
            started.append((process, Path(log.name)))
        for process, said in started:
            marks.until(lambda: _is_ready(process, said), "a start")  # noqa: B023
        yield [process for process, _ in started]


def _is_ready(process: psutil.Popen, said: Path) -> bool:
    ended, text = process.poll() is not None, said.read_text()
    is_ready = "is running" in text or "is listening" in text
    if ended and not is_ready:
        sys.exit(f"A process failed to start:\n{text}")
    return is_ready


def _stop(process: psutil.Popen) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        process.send_signal(signal.SIGTERM)
    with contextlib.suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
        process.wait(10)
    if process.poll() is None:
        process.kill()


def family(processes: list[psutil.Process]) -> list[psutil.Process]:
    return [one for process in processes for one in (process, *process.children(recursive=True))]


def cpu_seconds(processes: list[psutil.Process]) -> float:
    total = 0.0
    for process in family(processes):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def megabytes(processes: list[psutil.Process]) -> float:
    """Resident memory, in which what processes share counts for each of them."""
    return sum(process.memory_info().rss for process in family(processes)) / 1e6
