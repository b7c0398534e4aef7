"""A wave is a new process that takes each ready task once.

Waves are forked from two parents in turn. Neither has ever run a task, and they have different
hash seeds, so a replay shares nothing with the run before it but the ledger.
"""

import contextlib
import functools
import gc
import itertools
import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from django.conf import settings

from benchmarks.programs import library
from benchmarks.programs.target import Target
from console import startup

HUNG = -signal.SIGALRM
DIED = 1
"""The exit status of a worker that the target has ended, as a run's plan told it to."""


class Waves:
    def __init__(self, books: Path, patience: int, token: str = "") -> None:
        """A task that keeps its worker for `patience` seconds has hung, and ends the wave.

        With a `token`, each wave is a runner's child.
        """
        ours = ("COUNTERFOIL_", "DATABASE_URL")
        env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        self._parents = [
            subprocess.Popen(
                [sys.executable, "-m", __name__, str(books), str(patience), token],
                env=env | {"COUNTERFOIL_HOME": str(settings.HOME), "PYTHONHASHSEED": seed},
                cwd=Path(__file__).parents[2],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            for seed in "12"
        ]
        self._turns = itertools.cycle(self._parents)

    def run(self) -> int:
        """Run one wave, and return its exit status."""
        parent = next(self._turns)
        print(file=parent.stdin, flush=True)
        if not (status := parent.stdout.readline()) or int(status) not in (0, DIED, HUNG):
            raise RuntimeError("A wave failed outside any task. Its error is above.")
        return int(status)

    def close(self) -> None:
        for parent in self._parents:
            parent.communicate()


def _serve(books: Path, patience: int, token: str) -> None:
    """Fork a wave for each line of input, and answer with its exit status."""
    startup.load_django(quiet=True)
    settings.LEASE_SECONDS = 86_400  # Nothing renews a lease here.
    from benchmarks.programs import engine, runner  # Once, and not in every wave.
    from ledger.store import durability

    durability.waived = True  # As on the bench that owns this throwaway database.
    if token:
        runner.preload()
    run_each = functools.partial(runner.run_each, token) if token else engine.run_each

    target = Target(books)
    for _ in sys.stdin:
        known = len(target.accounts)
        target.catch_up()
        for account in itertools.islice(target.accounts.values(), known, None):
            library.compiled(account.source)
        gc.freeze()  # Or each wave would copy every page that the collector visits.
        if not (pid := os.fork()):
            with _exiting():
                _wave(target, patience, run_each)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


@contextlib.contextmanager
def _exiting() -> Iterator[None]:
    try:
        yield
    except BaseException:
        traceback.print_exc()
        os._exit(2)
    os._exit(0)


def _wave(target: Target, patience: int, run_each: Callable[..., None]) -> None:
    from ledger.store.database import query  # It needs a loaded Django.

    def begin(root: object) -> Callable[[], bool]:
        account = target.by_task[str(root)]
        library.serve(target, account)
        signal.alarm(patience)
        # A worker that is stopping waits for its steps, and a slow one waits for the agent's code.
        return lambda: account.replayed and not library.holding_up

    query("SELECT set_config('synchronous_commit', 'off', false)")  # PostgreSQL never crashes here.
    run_each(begin)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
