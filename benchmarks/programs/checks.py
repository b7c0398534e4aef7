"""Compares what a program's two runs did with what it meant. Each check yields its violations."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from benchmarks.programs.generator import Case
from benchmarks.programs.meaning import Meant
from benchmarks.programs.target import Entry

# Remarks that the summary counts.
PAUSED = "A task was paused."
DIED = "A worker died."
ASKED = "A retry stopped at a call like an earlier one, and was resumed."

WAITS_FOR_A_PERSON = ("approval", "doubt", "blocked")
CONCURRENT = {"gather", "group", "as_completed", "parallel", "child", "set"}
CONCURRENT |= {"failing gather", "failing group", "failing parallel"}


@dataclass(frozen=True)
class Observed:
    """One run, at its end."""

    entries: tuple[Entry, ...]
    """The target's books, in order."""
    endings: dict[str, tuple[str, list[str] | None]]
    """The status and the result of each task that the operator started or forked."""
    attention: frozenset[tuple[str, str]]
    acts_done: int
    refusal: str | None
    """Why the next act was refused, if it was. No later act is tried."""
    acted_while_paused: bool
    remarks: tuple[str, ...]
    claims: int

    @property
    def effects(self) -> Counter[str]:
        return Counter(entry.name for entry in self.entries if not entry.undoes)

    @property
    def undone(self) -> Counter[str]:
        return Counter(entry.receipt for entry in self.entries if entry.undoes)


def meant_for(case: Case, run: Observed) -> Meant:
    return case.meant[run.acts_done - 1 if _fairly_refused(case, run) else -1]


def _fairly_refused(case: Case, run: Observed) -> bool:
    return bool(run.refusal) and case.acts[run.acts_done].may_be_refused


def replay_differs(unbroken: Observed, replayed: Observed) -> Iterator[str]:
    """This check does not use the oracle."""
    for what in ("effects", "undone"):
        first, second = getattr(unbroken, what), getattr(replayed, what)
        for name in sorted((first - second) | (second - first)):
            yield f"{name} is among the {what} {first[name]} times, and {second[name]} on replay."
    for what in ("endings", "attention", "acts_done"):
        if (first := getattr(unbroken, what)) != (second := getattr(replayed, what)):
            yield f"Unbroken, {what} came to {first}. On replay it came to {second}."


def repeated_effects(case: Case, run: Observed) -> Iterator[str]:
    meant = meant_for(case, run).effects
    for name in sorted(run.effects - meant):
        yield f"{name} happened {run.effects[name]} times, and the code meant {meant[name]}."
    if run.acted_while_paused:
        yield "An effect happened while every task was paused."


def lost_effects(case: Case, run: Observed) -> Iterator[str]:
    """An item on the Attention page excuses a loss, unless it is for a failure that was meant."""
    meant = meant_for(case, run)
    for label in sorted(meant.failures):
        if run.endings.get(label) == ("failed", None) and (label, "failed") not in run.attention:
            yield f"Task {label} has failed, and is not on the Attention page."
    if not any(
        kind in WAITS_FOR_A_PERSON or run.endings.get(label) != meant.endings.get(label)
        for label, kind in run.attention
    ):
        for name in sorted(meant.effects - run.effects):
            times = f"{run.effects[name]} times, and the code meant {meant.effects[name]}"
            yield f"{name} happened {times}. The Attention page does not say why."


def wrong_undoing(case: Case, run: Observed) -> Iterator[str]:
    meant, undone = meant_for(case, run), run.undone
    for receipt, times in undone.items():
        if times > 1:
            yield f"{receipt} was undone {times} times."
        if receipt not in meant.undone | meant.may_be_undone:
            yield f"{receipt} was undone, and should stand."
    if run.endings != meant.endings:
        return  # It never got as far as the undoing, and other checks say so.
    happened = [entry.receipt for entry in run.entries if not entry.undoes]
    for receipt in sorted(meant.undone.intersection(happened) - undone.keys()):
        yield f"{receipt} stands, and should have been undone."
    standing = set(happened) - undone.keys()
    for label, receipts in meant.standing.items():
        if receipts & standing and (label, "standing") not in run.attention:
            yield f"Task {label} left effects standing, and is not on the Attention page."
    # Only where one task did one thing at a time is the books' order sure to be the ledger's.
    if len(run.endings) == 1 and not case.program.features & CONCURRENT:
        for first, second in itertools.pairwise(run.entries):
            both = first.undoes and second.undoes and {first.receipt, second.receipt} <= {*happened}
            if both and happened.index(first.receipt) < happened.index(second.receipt):
                yield f"{first.receipt} was undone before {second.receipt}, which came later."


def wrong_endings(case: Case, run: Observed) -> Iterator[str]:
    """Without this, an engine that blocked every task would pass the other checks."""
    if run.refusal and not _fairly_refused(case, run):
        yield f"An act was refused. {run.refusal}"
    for label, ending in meant_for(case, run).endings.items():
        if (found := run.endings.get(label)) != ending:
            yield f"Task {label} came to {found}, and the code meant {ending}."


AGAINST_THE_ORACLE: tuple[Callable[[Case, Observed], Iterator[str]], ...] = (
    repeated_effects,
    lost_effects,
    wrong_undoing,
    wrong_endings,
)
NAMES = [each.__name__ for each in (replay_differs, *AGAINST_THE_ORACLE)]


def check(case: Case, unbroken: Observed, replayed: Observed) -> dict[str, list[str]]:
    """The violations, by the name of each check that found any."""
    found = {replay_differs.__name__: list(replay_differs(unbroken, replayed))}
    for each in AGAINST_THE_ORACLE:
        found[each.__name__] = list(dict.fromkeys([*each(case, unbroken), *each(case, replayed)]))
    return {name: violations for name, violations in found.items() if violations}
