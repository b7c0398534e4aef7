"""The runs that `make chaos` makes. Each gives up if its fault did not really happen."""

import contextlib
import errno
import importlib.util
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.chaos import faults
from benchmarks.chaos.campaign import Report, campaign
from benchmarks.chaos.installation import SMALL, Layout, Worker
from benchmarks.chaos.orders import Order
from benchmarks.chaos.parts import GaveUp, send, until
from benchmarks.chaos.target import Reply, Request, Trap

ORPHANS = 250
HOUR = 3600
ROUNDS = 10


class Unavailable(Exception):
    """This machine lacks something that the scenario needs."""


@dataclass(frozen=True)
class Options:
    folder: Path
    seed: int
    tasks: int
    faults: int
    say: Callable[[str], None]


def mixed(options: Options) -> Report:
    """Mixed tasks under every fault, on the database's broker and then on Redis"""
    kinds = faults.plan(options.seed, options.faults)
    has_redis = shutil.which("redis-server") and importlib.util.find_spec("redis")
    if not has_redis:
        options.say("Redis is not installed, so the database is the broker throughout.")
    rounds = ROUNDS if options.tasks >= 2000 else 2
    with campaign(options.folder, Layout(), options.seed) as run:
        for number in range(rounds):
            if number == rounds // 2 and has_redis:
                run.installation.stop()
                run.installation.use_redis()
                run.installation.start()
            run.work(options.tasks * (number + 1) // rounds - run.tasks, kinds[number::rounds])
            options.say(f"{run.tasks:,} tasks and {run.faults.total():,} faults so far.")
        return run.judge()


def orphans(options: Options) -> Report:
    """PostgreSQL crashes twice in the middle of recovering 250 orphaned tasks"""
    worker = Worker(1, threads=ORPHANS, env={"CHAOS_TIMEOUT": "300"})
    with campaign(options.folder, Layout((worker,), remotes=0, gateways=0), options.seed) as run:
        target, postgres = run.installation.target, run.installation.postgres
        orphaned = threading.Event()

        def hold(request: Request) -> Reply:
            if request.line.endswith("acts"):
                target.pay(request)
            orphaned.wait()
            return 500, None

        held = [target.set(Trap(hold)) for _ in range(ORPHANS)]
        for number in range(ORPHANS):
            tool = ("idempotent", "readback", "plain")[number % 3]
            line = f"order-{number}/{'acts' if number % 2 else 'drops'}"
            run.submit(Order(f"order-{number}", "in_turn", [(tool, line)]))
        until(lambda: all(trap.is_set() for trap in held), "every task to be in its call")
        if postgres.count("ledger_task WHERE worker IS NOT NULL") < ORPHANS:
            raise GaveUp(
                "Some leases ran out before the worker was killed. The machine is too busy."
            )
        send(signal.SIGKILL, run.installation.parts["worker"][0].family())
        run.faults["kill_worker"] += 1
        orphaned.set()
        for type, stage in (("lease.lost", "been taken back"), ("task.completed", "completed")):
            rows = f"ledger_event WHERE type = '{type}'"
            until(lambda rows=rows: postgres.count(rows) >= ORPHANS // 10, "recovery to begin")
            run.strike("crash_postgres").join()
            if (done := postgres.count(rows)) >= ORPHANS:
                raise GaveUp("Recovery was over before PostgreSQL crashed.")
            options.say(f"PostgreSQL crashed when {done} of {ORPHANS} tasks had {stage}.")
        return run.judge()


def full_disk(options: Options) -> Report:
    """The disk that has the database and the home fills up under load, three times"""
    with (
        _small_disk(options.folder / "disk") as disk,
        campaign(options.folder, replace(SMALL, disk=disk), options.seed) as run,
    ):
        log, ballast = run.installation.postgres.part.log, disk / "ballast"

        def refusals() -> int:
            return log.read_text(errors="replace").count("No space left on device")

        def fill(before: int) -> None:
            try:
                _fill(ballast)
                until(lambda: refusals() > before, "PostgreSQL to run out of space")
                for _ in range(50):  # PostgreSQL frees a little as it goes.
                    _fill(ballast)
                    time.sleep(0.1)
                run.faults["full_disk"] += 1
            finally:
                ballast.unlink()

        for _ in range(3):
            run.work(40)
            (filling := threading.Thread(target=fill, args=[refusals()])).start()
            while filling.is_alive():
                run.work(1)
        if run.faults["full_disk"] < 3:
            raise GaveUp("PostgreSQL never ran out of space.")
        panics = log.read_text(errors="replace").count("PANIC")
        options.say(f"PostgreSQL ran out of space {refusals()} times, and panicked at {panics}.")
        return run.judge()


@contextlib.contextmanager
def _small_disk(path: Path) -> Iterator[Path]:
    path.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=160m,mode=755", "chaos", str(path)]
    if subprocess.run(command, capture_output=True).returncode:
        raise Unavailable("It mounts a tmpfs, which takes root on Linux.")
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], check=False)


def _fill(path: Path) -> None:
    with path.open("ab", buffering=0) as file:
        try:
            while True:
                file.write(bytes(1 << 20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise


def wrong_clocks(options: Options) -> Report:
    """One worker's clock is an hour fast, and the other's an hour slow"""
    if not shutil.which("faketime"):
        raise Unavailable("It needs faketime. On Debian: apt install faketime")
    asked = ["faketime", "-m", "-f", "+0", "printenv", "LD_PRELOAD"]
    env = {
        "LD_PRELOAD": subprocess.check_output(asked, text=True).strip(),
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }
    fast, slow = env | {"FAKETIME": f"+{HOUR}"}, env | {"FAKETIME": f"-{HOUR}"}
    workers = Worker(2, env=fast), Worker(1, threads=4, env=slow)
    layout = replace(SMALL, workers=workers, patch="steady_sleep")
    with campaign(options.folder, layout, options.seed) as run:
        run.work(200, faults.plan(options.seed, 30))
        report = run.judge()
    hours = [round((request.clock - request.at) / HOUR) for request in report.evidence.requests]
    if not {1, -1} <= set(hours):
        raise GaveUp("The target heard from no worker whose clock was wrong.")
    options.say(f"{hours.count(1)} requests were an hour fast, and {hours.count(-1)} an hour slow.")
    return report


def no_fencing(options: Options) -> Report:
    """With fencing patched out, the checker must object"""
    # With no other worker to finish its task meanwhile, the thawed one always has calls left.
    layout = Layout((Worker(1),), watchdogs=1, remotes=0, gateways=0, patch="no_fencing")
    with campaign(options.folder, layout, options.seed) as run:
        for number in range(3):
            freeze = run.strike("freeze_worker_before_sending")
            lines = [("idempotent", f"order-{number}/{line}") for line in range(10)]
            run.submit(Order(f"order-{number}", "in_turn", lines))
            freeze.join()
        return run.judge(patience=10)


def blind_retries(options: Options) -> Report:
    """With calls in doubt simply retried, the checker must object"""
    with campaign(options.folder, replace(SMALL, patch="blind_retries"), options.seed) as run:
        run.work(80, ["kill_child_after_effect", "act_then_500"] * 8)
        return run.judge(patience=10)


SCENARIOS = {
    run.__name__: run
    for run in (no_fencing, blind_retries, orphans, full_disk, wrong_clocks, mixed)
}
MUST_FIND = {"no_fencing": "writes_without_lease", "blind_retries": "duplicate_effects"}
