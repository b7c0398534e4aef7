"""Programs that are started again whenever they end, and that never outlive the campaign."""

import contextlib
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import psutil

from counterfoil.supervision.process_group import DeathPipe

T = TypeVar("T")


class GaveUp(Exception):
    """The campaign could not go on."""


def until(condition: Callable[[], T | None], what: str, seconds: float = 90) -> T:
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > give_up:
            raise GaveUp(f"Waited {seconds:g} s for {what}.")
        time.sleep(0.02)
    return value


def send(signum: signal.Signals, processes: Iterable[psutil.Process]) -> None:
    """psutil refuses to signal an id that has passed to another process."""
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(signum)


class Part:
    """`sign` is what it logs once it is up. `options` are Popen's."""

    def __init__(
        self,
        log: Path,
        command: Sequence[object],
        sign: str,
        *,
        ends_on: signal.Signals = signal.SIGKILL,
        **options: Any,
    ) -> None:
        self.log, self._sign, self._ends_on = log, sign.encode(), ends_on
        self._command, self._options = list(map(str, command)), options
        self._lock, self._closed = threading.Lock(), False
        self._start()
        self._keeper = threading.Thread(target=self._keep, daemon=True)
        self._keeper.start()

    def _start(self) -> None:
        self._death_pipe, self._seen_up = DeathPipe(), False
        with self.log.open("ab") as log:
            self._logged = log.tell()
            self.process = psutil.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[self._death_pipe.child_end],
                start_new_session=True,
                **self._options,
            )
        self._death_pipe.arm(self.process.pid, self._ends_on)

    def _keep(self) -> None:
        while True:
            self.process.wait()
            self._death_pipe.close()
            time.sleep(0 if self._closed else 0.1 if self._seen_up else 0.5)
            with self._lock:
                if self._closed:
                    return
                self._start()

    def is_up(self) -> bool:
        with self._lock:
            if not self._seen_up:
                with self.log.open("rb") as log:
                    log.seek(self._logged)
                    self._seen_up = self._sign in log.read()
            return self._seen_up and self.process.is_running()

    def children(self) -> list[psutil.Process]:
        try:
            return self.process.children()
        except psutil.NoSuchProcess:
            return []

    def family(self) -> list[psutil.Process]:
        return [self.process, *self.children()]

    def close(self) -> None:
        with self._lock:
            self._closed = True
        send(self._ends_on, [self.process])
        self._keeper.join(30)
