"""The part of the fold that follows a match's differences until each is explained."""

from ledger.format import facts as f
from ledger.format.events import Event
from ledger.format.fold.invariants import expect
from ledger.format.records import replace
from ledger.format.state import DifferenceState, State


def apply(state: State, event: Event) -> None:
    header, facts = event.header, event.facts
    if isinstance(facts, f.DifferencesFound):
        for number, found in enumerate(facts.differences):
            expect(found.id not in state.differences, "the difference exists")
            state.differences[found.id] = DifferenceState(
                id=found.id,
                task=state.task.id,
                seq=header.seq,
                agent=state.task.agent,
                tool=facts.tool,
                number=number,
                kind=found.kind,
                why=found.why,
                fingerprint=found.fingerprint,
                at=found.at,
                calls=found.calls,
                entry=facts.parts[found.entry] if found.entry else None,
                repeats=found.repeats,
                created_at=header.at,
                open=found.repeats is None,
            )
    elif isinstance(facts, f.DifferencesExplained):
        for id in facts.differences:
            expect(id in state.differences and state.differences[id].open, "it is not open")
            state.differences[id] = replace(
                state.differences[id],
                open=False,
                explanation=facts.parts["reason"],
                explained_by=header.actor,
                explained_at=header.at,
            )
