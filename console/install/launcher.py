"""Runs the web server, a worker and a watchdog as child processes, for `up` and `demo`.

It restarts any of these parts that dies. Each has a process group of its own, which the kernel
kills when the launcher ends, even by `kill -9`: see `DeathPipe`.
"""

import contextlib
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from console.install.embedded.locks import Lock, wait_until
from counterfoil.supervision.orphans import Orphans
from counterfoil.supervision.process_group import DeathPipe
from ledger.errors import StartupError
from workers.processes.embedded_database import is_embedded_database

log = logging.getLogger(__name__)

TICK = 0.05
STEADY_AFTER = 30.0
LONGEST_PAUSE = 15.0
EXPLAINED = 2
"""The exit status of a part that has printed why it cannot run."""


class Stopped(Exception):
    """The launcher was told to stop, or a part that could not start has said why."""

    def __init__(self, exit_code: int) -> None:
        self.exit_code = exit_code


class ChildProcess:
    """One part of an installation, which the launcher keeps running.

    Only a worker has a `grace`: the seconds that its calls get to finish once it is told to stop.
    If it dies, the processes that it left are killed. `on_death` then gets its pid, how many
    seconds ago it started, and whether all of those are known to have ended.
    """

    def __init__(
        self,
        name: str,
        module: str,
        *arguments: str,
        env: Mapping[str, str] | None = None,
        grace: int = 0,
        on_death: Callable[[int, float, bool], None] | None = None,
    ) -> None:
        self.name, self.grace, self._env, self._on_death = name, grace, env, on_death
        # -P keeps the current folder off the import path, where it could hide our packages.
        self._command = [sys.executable, "-P", "-m", module, *arguments]
        self._death_pipe: DeathPipe | None = None
        self._pause = self._restart_at = 0.0

    def start(self) -> None:
        self._death_pipe = death_pipe = DeathPipe()
        inherited = os.dup(death_pipe.child_end)
        try:
            self.process = subprocess.Popen(
                self._command,
                env=self._env,
                stdin=subprocess.DEVNULL,
                pass_fds=[inherited],
                start_new_session=True,
                # Arm the pipe before exec, so that the child can never outlive us.
                preexec_fn=lambda: death_pipe.arm(os.getpid()),
            )
        finally:
            os.close(inherited)
            os.close(death_pipe.child_end)
        self._started_at = time.monotonic()

    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def restart_if_dead(self, end_orphans: Callable[[float], bool]) -> None:
        now = time.monotonic()
        if self._death_pipe is None:
            if now >= self._restart_at:
                self.start()
        elif (code := self.process.poll()) is not None:
            self.kill()
            steady = now > self._started_at + STEADY_AFTER
            self._pause = 0.1 if steady else min(self._pause * 2 + 0.1, LONGEST_PAUSE)
            self._restart_at = now + self._pause
            log.warning("The %s %s. Starting it again.", self.name, _ending(code))
            if self._on_death:
                stopped = end_orphans(self._started_at)
                self._on_death(self.process.pid, time.monotonic() - self._started_at, stopped)

    def kill(self) -> None:
        if self._death_pipe:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self._death_pipe.close()
            self._death_pipe = None
            self.process.wait()


def _ending(code: int) -> str:
    return f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"


class Launcher:
    def __init__(self) -> None:
        self._parts: list[ChildProcess] = []
        self._stops = 0
        self._orphans = Orphans(spare=is_embedded_database)

    def __enter__(self) -> "Launcher":
        for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            under_nohup = signum == signal.SIGHUP and signal.getsignal(signum) == signal.SIG_IGN
            if not under_nohup:
                signal.signal(signum, self._note_stop)
        return self

    def __exit__(self, *_: object) -> None:
        """Stop the workers first, since their last calls may need the other parts."""
        self._stops = min(self._stops, 1)
        for part in self._parts:
            if part.grace:
                self._drain(part)
        for part in self._parts:
            part.process.terminate()
        _end_within(self._parts, 2)
        for part in self._parts:
            part.kill()
        self._end_orphans(born=0)

    def _end_orphans(self, born: float) -> bool:
        # The worker is left out once it has ended, since its session is the one to be cleared.
        others = [p.process.pid for p in self._parts if not (p.grace and p.has_ended())]
        return self._orphans.end(others, born)

    def _note_stop(self, *_: object) -> None:
        self._stops += 1

    def start(self, part: ChildProcess) -> ChildProcess:
        part.start()
        self._parts.append(part)
        return part

    def wait_until(self, ready: Callable[[], bool]) -> None:
        """Wait during start-up. A part that dies now is not restarted, as it would fail again."""
        while not ready():
            if self._stops:
                raise Stopped(0)
            for part in self._parts:
                if (code := part.process.poll()) is not None:
                    if code == EXPLAINED:
                        raise Stopped(code)
                    raise StartupError(f"The {part.name} {_ending(code)} while starting.")
            time.sleep(TICK)

    def keep_running(self, each_second: Callable[[], None]) -> None:
        while not self._stops:
            each_second()
            for _ in range(round(1 / TICK)):
                if self._stops:
                    return
                for part in self._parts:
                    part.restart_if_dead(self._end_orphans)
                self._orphans.reap([part.process.pid for part in self._parts])
                time.sleep(TICK)

    def _drain(self, worker: ChildProcess) -> None:
        worker.process.terminate()
        if not _end_within([worker], 1) and worker.grace > 1:
            log.info("Calls in flight get %s s to finish. Ctrl-C cuts that short.", worker.grace)
            wait_until(lambda: worker.has_ended() or self._stops > 1, worker.grace)
        worker.process.terminate()  # It now ends any calls, and records that it did.
        _end_within([worker], 5)


def _end_within(parts: list[ChildProcess], seconds: float) -> bool:
    return wait_until(lambda: all(part.has_ended() for part in parts), seconds)


@contextlib.contextmanager
def sole_launcher(home: Path) -> Iterator[None]:
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = Lock(home / "launcher.lock")
    except OSError as error:
        raise StartupError(
            f"The home folder {home} cannot be used ({error.strerror}). Set COUNTERFOIL_HOME to "
            "a folder that you can write to."
        ) from None
    with lock:
        if not lock.try_exclusive():
            raise StartupError(
                f"Counterfoil is already running in {home}. Stop that one first, or set "
                "COUNTERFOIL_HOME to another folder for a separate ledger."
            )
        yield
