"""Runs tasks under random faults, and compares the target's books with the ledger.

Exits 0 if every run that this machine can make went as it must, and 1 if not.
"""

import argparse
import functools
import shutil
import sys
import tempfile
import textwrap
from pathlib import Path

from benchmarks.chaos import figures
from benchmarks.chaos.parts import GaveUp
from benchmarks.chaos.scenarios import MUST_FIND, SCENARIOS, Options, Unavailable

say = functools.partial(print, flush=True)


def indented(text: str) -> None:
    say(textwrap.fill(text, 100, initial_indent="  ", subsequent_indent="      "))


def attempt(name: str, given: argparse.Namespace) -> str:
    say(f"{name}: {SCENARIOS[name].__doc__}. Seed {given.seed}.")
    folder, outcome = Path(tempfile.mkdtemp(prefix="counterfoil-chaos-")), "FAILED"
    folder.chmod(0o711)
    try:
        report = SCENARIOS[name](Options(folder, given.seed, given.tasks, given.faults, indented))
        for line in figures.lines(report):
            indented(line)
        if MUST_FIND[name] in report.violations if name in MUST_FIND else not report.violations:
            outcome = "caught" if name in MUST_FIND else "passed"
    except Unavailable as why:
        indented(str(why))
        outcome = "NOT RUN"
    except GaveUp as why:
        indented(f"Gave up. {why}")
    finally:
        if outcome == "FAILED" or given.keep:
            indented(f"Its logs and its database are in {folder}")
        else:
            shutil.rmtree(folder)
    return outcome


def count(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"takes a whole number, such as 300, not {text!r}")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    add = parser.add_argument
    add("--only", action="append", choices=SCENARIOS, help="make this run alone; may repeat")
    add("--seed", type=count, default=1, help="chooses the tasks and the faults (default: 1)")
    add("--tasks", type=count, default=10_000, help="in the mixed run (default: 10000)")
    add("--faults", type=count, default=1000, help="in the mixed run (default: 1000)")
    add("--keep", action="store_true", help="keep the logs and databases of runs that pass, too")
    given = parser.parse_args()
    sys.setswitchinterval(0.0005)  # Every query passes through this process's threads.
    outcomes = {name: attempt(name, given) for name in given.only or SCENARIOS}
    say("", *(f"{name}: {outcome}" for name, outcome in outcomes.items()), sep="\n")
    return int("FAILED" in outcomes.values())


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
