"""Copies what a task recorded into its fork, so that the fork hides and replays the same."""

from ledger.format import facts as f
from ledger.format.records import replace
from ledger.format.tool_secrets import SecretFinder
from ledger.store import reading
from ledger.store.draft import TaskDraft
from workers.engine.replay.history import History
from workers.engine.replay.recorded_calls import RecordedCall


def part(draft: TaskDraft, source: History, commitment: str) -> bytes:
    """The part to store for one of the source's values, with the same secrets withheld."""
    parts: dict[str, bytes] = {}
    reading.part(source.task, commitment, parts, secrets=True)  # This fills `parts`.
    return draft.copy(commitment, parts)


def error(draft: TaskDraft, source: History, record: RecordedCall, made: bytes) -> bytes:
    """The part to store for an error that was `made` from a record's, which may quote a secret."""
    finder, stored = SecretFinder(()), record.facts.parts.get("error")
    if stored and source.part(stored) != source.part(stored, secrets=False):
        finder.recall(source.stored)
    return draft.hide_found(made, finder)


def values(draft: TaskDraft, source: History) -> None:
    """Copy the seed and the times from which guards make their frameworks' ids and timestamps."""
    for address, record in source.replay.records.items():
        is_a_guards = "+" in address and record.name in ("now", "uuid")
        if is_a_guards and isinstance(facts := record.facts, f.ValueRecorded):
            parts = {name: source.part(each) for name, each in facts.parts.items()}
            draft.add(replace(facts, parts={}), ref=None, **parts)
