"""Combines what several rules ask for into one gate that is at least as strict as each."""

from collections.abc import Sequence

from ledger.format.facts import Gate, Stage
from ledger.format.records import replace


def anyone(quorum: int = 1, expires: float | None = None) -> Gate:
    return Gate(stages=(Stage(quorum=quorum),), expires=expires)


def combine(gates: Sequence[Gate], *, editor_counts: bool) -> Gate:
    """Merge stages where one can stand for another, so that nobody is asked twice."""
    stages: list[Stage] = []
    for gate in sorted(gates, key=lambda gate: (-len(gate.stages), -gate.quorum, _is_open(gate))):
        stages = _extend(stages, gate.stages)
    expires = min((gate.expires for gate in gates if gate.expires), default=None)
    signed = any(gate.signed for gate in gates)
    return Gate(stages=tuple(stages), expires=expires, editor_counts=editor_counts, signed=signed)


def satisfies(held: Gate, wanted: Gate) -> bool:
    """Whether approvers who passed `held` would have passed `wanted` too."""
    if wanted.signed and not held.signed:
        return False
    return _extend(list(held.stages), wanted.stages) == list(held.stages)


def _is_open(gate: Gate) -> bool:
    return not any(stage.groups for stage in gate.stages)


def _extend(stages: list[Stage], wanted: Sequence[Stage]) -> list[Stage]:
    if len(wanted) == 1 and not wanted[0].groups:
        return _top_up(stages, wanted[0].quorum)
    if len(stages) == 1 and not stages[0].groups:
        return _top_up(list(wanted), stages[0].quorum)
    stages, start = list(stages), 0
    for stage in wanted:  # Merge each into a different stage, keeping their order, or append it.
        fits = (i for i in range(start, len(stages)) if _is_within(stages[i], stage))
        if (index := next(fits, None)) is None:
            stages.append(stage)
            start = len(stages)
        else:
            quorum = max(stages[index].quorum, stage.quorum)
            stages[index] = replace(stages[index], quorum=quorum)
            start = index + 1
    return stages


def _top_up(stages: list[Stage], quorum: int) -> list[Stage]:
    short = quorum - sum(stage.quorum for stage in stages)
    return [*stages, Stage(quorum=short)] if short > 0 else stages


def _is_within(inner: Stage, outer: Stage) -> bool:
    """Whether everyone who can ever vote in `inner` could by then vote in `outer`."""
    if not outer.groups:
        return True
    in_time = (outer.escalate_after or 0) <= (inner.escalate_after or 0)
    later = outer.groups + (outer.escalate_to if in_time else ())
    return bool(inner.groups) and (
        set(inner.groups) <= set(outer.groups) and set(inner.escalate_to) <= set(later)
    )
