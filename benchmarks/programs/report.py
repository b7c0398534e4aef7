"""Runs batches of programs, and puts what came of them into words."""

import functools
import math
import multiprocessing
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

from benchmarks.programs import checks
from benchmarks.programs.checks import Observed
from benchmarks.programs.generator import Case, generate
from console.testing import throwaway

LARGEST_BATCH = 500


@dataclass(frozen=True)
class Result:
    case: Case
    unbroken: Observed
    replayed: Observed

    @functools.cached_property
    def violations(self) -> dict[str, list[str]]:
        return checks.check(self.case, self.unbroken, self.replayed)


def run(
    seed: int, numbers: Sequence[int], jobs: int, patience: int, on: str = "worker"
) -> Iterator[list[Result]]:
    """The results of each batch. Each job is a process with its own PostgreSQL and clock."""
    count = min(jobs * math.ceil(len(numbers) / (jobs * LARGEST_BATCH)), len(numbers))
    batches = [numbers[first::count] for first in range(count)]
    with ProcessPoolExecutor(min(jobs, count), multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(functools.partial(_run_batch, seed, patience, on), batches)


def _run_batch(seed: int, patience: int, on: str, numbers: Sequence[int]) -> list[Result]:
    throwaway.start()
    from benchmarks.programs import driver  # It needs a loaded Django.

    cases = [generate(seed, number) for number in numbers]
    runs = driver.run(cases, patience, on)
    return [Result(case, *pair) for case, pair in zip(cases, runs, strict=True)]


def summary(results: Sequence[Result]) -> Iterator[str]:
    runs = [run for result in results for run in (result.unbroken, result.replayed)]
    features = Counter(name for result in results for name in result.case.program.features)
    acts = Counter(act.verb for r in results for act in r.case.acts[: r.replayed.acts_done])
    for act, remark in {
        "pause": checks.PAUSED,
        "restart": checks.DIED,
        "resume": checks.ASKED,
    }.items():
        acts[act] = sum(remark in result.replayed.remarks for result in results)
    acts["refused"] = sum(bool(result.replayed.refusal) for result in results)
    yield f"Programs with each feature: {_counts(features)}."
    yield f"Acts in the replayed runs: {_counts(acts)}."
    yield (
        f"The books have {sum(run.effects.total() for run in runs):,} effects and "
        f"{sum(run.undone.total() for run in runs):,} undoings. Workers took a task up "
        f"{sum(r.unbroken.claims for r in results):,} times in the unbroken runs, and "
        f"{sum(r.replayed.claims for r in results):,} times in the replayed ones."
    )
    for name in checks.NAMES:
        failing = sorted(result.case.number for result in results if name in result.violations)
        such_as = f", such as {', '.join(map(str, failing[:12]))}" if failing else ""
        yield f"{name}: {len(failing):,} programs{such_as}"
    failed = sum(bool(result.violations) for result in results)
    yield f"{failed:,} of {len(results):,} programs failed."


def _counts(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.most_common())


def story(result: Result) -> Iterator[str]:
    """One program in full: its source, its acts, both runs' books, and its violations."""
    case, program = result.case, result.case.program
    yield f"# Program {case.number}" + ", with compensate_on_failure" * program.compensates
    yield case.source
    for title, names in {
        "Down until mended": program.down,
        "Rejected": program.rejected,
        "Never decided": program.ignored,
        "Signals sent at the start": program.early_signals,
    }.items():
        if names:
            yield f"{title}: {', '.join(sorted(names))}"
    yield "Acts:"
    yield from (f"  {act}" for act in case.acts)
    meant = case.meant[-1]
    yield f"Meant: {_counts(meant.effects) or 'no effect'}"
    if meant.undone:
        yield f"  undone: {', '.join(sorted(meant.undone))}"
    for title, run in (("Unbroken", result.unbroken), ("Replayed", result.replayed)):
        books = ("undo " * entry.undoes + entry.receipt for entry in run.entries)
        yield f"{title}: {', '.join(books) or 'no effect'}"
        yield from (f"  {label} is {status}" for label, (status, _) in run.endings.items())
        yield from (f"  Attention: {label}, {kind}" for label, kind in sorted(run.attention))
        yield from (f"  {remark}" for remark in (*run.remarks, run.refusal) if remark)
    for name, violations in result.violations.items():
        yield from (f"{name}: {violation}" for violation in violations)
