"""What describes a task to people: its key, title, stage, labels and data subjects.

All of it is one encrypted part, so all of it can be erased. The index beside it holds stages and
labels in clear, to count and list them, and keys and subjects only as keyed hashes.
"""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from typing import Any, Literal
from uuid import UUID

from django.db.models import QuerySet

from counterfoil import codec
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.models import Tag, Task
from ledger.store import keyfile, reading
from ledger.store.database import lock, query, write_rows
from ledger.store.draft import Outdated, TaskDraft
from ledger.store.queries import brief_tasks

Kind = Literal["key", "stage", "label", "subject"]

_LONGEST = {"key": 200, "title": 300, "stage": 60, "label": 60, "subject": 200}
_LISTS = ("labels", "subjects", "expired_subjects")
_INTERNAL = ("expired_subjects", "keeps_title")
_MOST = {"label": 50, "subject": 1000}


@dataclass(frozen=True)
class Case:
    key: str | None = None
    title: str | None = None
    stage: str | None = None
    labels: tuple[str, ...] = ()
    subjects: tuple[str, ...] = ()
    expired_subjects: tuple[str, ...] = ()
    """The keyed hashes that replace the subjects after erasure for retention."""
    keeps_title: bool = False
    """A person typed the title when starting the task, so the agent's own does not replace it."""

    @classmethod
    def of(cls, stored: bytes | None) -> "Case":
        fields = codec.plain(stored) if stored else {}
        lists = {name: tuple(fields.get(name, ())) for name in _LISTS}
        return cls(**(fields | lists))

    @property
    def name(self) -> str | None:
        """The name of the task in lists."""
        return self.title or self.key

    def shown(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name not in _INTERNAL}

    def stored(self) -> bytes:
        fields = {name: v for name, v in asdict(self).items() if v or name not in _INTERNAL}
        return codec.encode({name: list(v) if name in _LISTS else v for name, v in fields.items()})

    def tags(self) -> set[tuple[Kind, str]]:
        named: list[tuple[Kind, Iterable[str | None]]] = [
            ("key", [self.key]),
            ("stage", [self.stage]),
            ("label", self.labels),
            ("subject", self.subjects),
        ]
        tags = {(kind, tag(kind, word)) for kind, words in named for word in words if word}
        return tags | {("subject", hashed) for hashed in self.expired_subjects}


def tag(kind: Kind, word: str) -> str:
    """The value that the index stores for a word. A subject matches in any letter case."""
    word = _tidy(word)
    if kind in ("stage", "label"):
        return word
    named = codec.encode([kind, word.casefold() if kind == "subject" else word])
    return keyfile.keys().mac("case", named).hex()


def tagged(kind: Kind, word: str) -> QuerySet[Tag, Any]:
    """The ids of the tasks that have this tag, as a subquery for `id__in`."""
    value = tag(kind, word)
    found = Tag.objects.filter(kind=kind, value=value) if _is_plain(value) else Tag.objects.none()
    return found.values("task")


def live(agent: str, key: str) -> QuerySet[Task]:
    """The agent's task with that key that can still read a signal. There is at most one."""
    return Task.objects.filter(id__in=tagged("key", key), agent=agent, ended=None, unwinding=None)


def hold_key(key: str) -> None:
    """Lock the key, so that no other task can take it until the transaction ends."""
    lock(f"case {tag('key', key)}")


def change(draft: TaskDraft, changes: Mapping[str, Any], address: str | None = None) -> None:
    """Add `case.changed`. Labels are replaced and subjects are added to. `due` is in seconds.

    An `address` means that the agent makes the change.
    """
    task = draft.state.task
    stored = task.case and reading.part(task.id, task.case, dict(draft.contents), secrets=True)
    old = Case.of(stored or None)
    new = _changed(old, changes)
    if address is None:
        keeps_title = bool(new.title) and bool(changes.get("keeps_title") or old.keeps_title)
        new = replace(new, keeps_title=keeps_title)
    elif old.keeps_title:
        new = replace(new, title=old.title)
    due_at = task.due_at if new.stage == old.stage else None
    if (due := changes.get("due")) is not None:
        due_at = draft.at + timedelta(seconds=due)
    if new.key and new.key != old.key:
        claim(draft, new.key)
    draft.add(f.CaseChanged(address=address, due_at=due_at), case=new.stored())
    if new.tags() != old.tags():
        draft.in_transaction(lambda: index(task.id, new))


def index(task: UUID, case: Case) -> None:
    query("DELETE FROM ledger_tag WHERE task = %(task)s", {"task": task})
    insert = """INSERT INTO ledger_tag (task, kind, value)
                SELECT * FROM unnest(%(0)s::uuid[], %(1)s::text[], %(2)s::text[])"""
    write_rows(insert, [(task, kind, value) for kind, value in case.tags()])


def claim(draft: TaskDraft, key: str) -> None:
    """Refuse the draft if another unfinished task of the agent has the key."""
    task = draft.state.task

    def holder() -> UUID | None:
        rows = brief_tasks.with_key(task.agent, tag("key", key))
        return next((r.id for r in rows if not (r.ended or r.unwinding or r.id == task.id)), None)

    if other := holder():
        raise Conflict(
            "key_in_use",
            f"Task {other} of this agent has the key {key!r}, and has not ended. "
            "Signal that task, or use another key.",
        )

    def still_free() -> None:
        hold_key(key)
        if holder():
            raise Outdated

    draft.in_transaction(still_free)


def _changed(old: Case, changes: Mapping[str, Any]) -> Case:
    given = {name: value for name, value in changes.items() if value is not None}
    new: dict[str, Any] = {
        name: checked(name, given[name]) or None
        for name in ("key", "title", "stage")
        if name in given
    }
    if "labels" in given:
        new["labels"] = _words("label", given["labels"])
    if "subjects" in given:
        new["subjects"] = _words("subject", given["subjects"], old.subjects)
    return replace(old, **new)


def _words(kind: str, words: object, kept: tuple[str, ...] = ()) -> tuple[str, ...]:
    if not isinstance(words, list | tuple):
        raise Invalid("invalid_case", f"Give the {kind}s as a list.")
    unique = tuple(dict.fromkeys(filter(None, (*kept, *(checked(kind, word) for word in words)))))
    if len(unique) > _MOST[kind]:
        raise Invalid("invalid_case", f"A task can have at most {_MOST[kind]} {kind}s.")
    return unique


def checked(kind: str, word: object) -> str:
    if not isinstance(word, str):
        raise Invalid("invalid_case", f"A {kind} must be text, not {codec.describe(word)}.")
    word, longest = _tidy(word), _LONGEST[kind]
    if kind == "title":  # It is often a customer's own words, which must not fail a task.
        return word if len(word) <= longest else f"{word[: longest - 1]}…"
    if len(word) > longest or not _is_plain(word):
        message = f"A {kind} takes up to {longest} printable characters, not {word[:longest]!r}."
        raise Invalid("invalid_case", message)
    return word


def _tidy(word: str) -> str:
    return " ".join(unicodedata.normalize("NFC", word).split())


def _is_plain(word: str) -> bool:
    return not any(unicodedata.category(character) in ("Cc", "Cs") for character in word)
