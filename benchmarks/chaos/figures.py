"""A report as text."""

from collections import Counter
from collections.abc import Iterator, Mapping

from benchmarks.chaos import checker
from benchmarks.chaos.campaign import Report

SHOWN = 3


def lines(report: Report) -> Iterator[str]:
    seen = report.evidence
    ended = Counter(event.type.removeprefix("task.") for event in seen.events(*checker.ENDINGS))
    ended["unfinished"] = len(seen.chains) - ended.total()
    doubted = seen.events("attempt.doubted")
    yield f"Tasks: {_tally(ended)}"
    yield f"Faults: {_tally(report.faults)}"
    yield f"Attempts in doubt: {_tally(Counter(event.facts['cause'] for event in doubted))}"
    verdicts = Counter(event.facts["verdict"] for event in seen.events("intent.resolved"))
    yield f"Verdicts: {_tally(verdicts)}"
    answers = Counter(event.facts["answer"] for event in seen.events("readback.answered"))
    yield f"Readbacks: {_tally(answers)}"
    told = Counter(event.facts["answer"] for event in seen.events("gateway.answered"))
    yield f"MCP calls: {len(seen.events('gateway.called')):,}. Answers on record: {_tally(told)}"
    yield (
        f"Compared: {len(seen.events()):,} events, {len(seen.requests):,} requests, "
        f"{len(seen.payments):,} payments, {len(seen.events('approval.granted')):,} approvals, "
        f"{len(seen.acknowledged):,} acknowledged writes"
    )
    yield f"Errors logged: {report.errors.total():,}"
    yield from (f"  {times} of {error}" for error, times in report.errors.most_common())
    yield f"Time: {report.seconds:.0f} s"
    yield f"Violations: {_tally({name: len(found) for name, found in report.violations.items()})}"
    for found in report.violations.values():
        yield from (f"  {violation}" for violation in found[:SHOWN])


def _tally(counts: Mapping[str, int]) -> str:
    each = ", ".join(f"{name.replace('_', ' ')} {n:,}" for name, n in sorted(counts.items()) if n)
    return f"{sum(counts.values()):,} ({each})" if each else "0"
