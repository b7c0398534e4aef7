"""python -m benchmarks.programs [--programs N] [--seed S] [--only NUMBER ...] [--on runner]"""

import argparse
import os
import sys
import time

from benchmarks.programs import report


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not 1 or more.")
    return number


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.programs",
        description="Run generated agent programs, and check them against the target's books.",
    )
    add = parser.add_argument
    add("--programs", type=positive, default=500, help="how many to run (default: 500)")
    add("--seed", type=int, default=1, help="which programs they are (default: 1)")
    add("--only", type=positive, nargs="+", metavar="NUMBER", help="run these, and print them")
    add("--show", type=int, default=3, help="how many of the shortest failures to print (3)")
    add("--jobs", type=positive, default=min(os.cpu_count() or 1, 4), help="batches at once")
    add("--patience", type=positive, default=60, help="seconds until a task has hung (60)")
    add("--on", choices=["worker", "runner"], default="worker", help="what runs them (worker)")
    options = parser.parse_args()

    numbers = sorted(set(options.only or range(1, options.programs + 1)))
    began, results = time.monotonic(), []
    for batch in report.run(
        options.seed, numbers, 1 if options.only else options.jobs, options.patience, options.on
    ):
        results += batch
        progress = f"{len(results):,} of {len(numbers):,} programs have run."
        failed = [str(result.case.number) for result in batch if result.violations]
        print(progress + (f" Failed: {' '.join(failed)}" if failed else ""), file=sys.stderr)
    failures = sorted((r for r in results if r.violations), key=lambda r: len(r.case.source))
    for result in results if options.only else failures[: options.show]:
        print(*report.story(result), "", sep="\n")
    if not options.only:
        print(*report.summary(results), sep="\n")
        print(f"Seed {options.seed} took {time.monotonic() - began:.0f} s.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
