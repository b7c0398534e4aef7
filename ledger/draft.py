"""Events that are about to be written together, already hashed, encrypted and folded."""

from datetime import datetime
from uuid import UUID

from counterfoil import _codec
from ledger import clock, keyfile
from ledger.pure import events, fold, fold_intents
from ledger.pure.events import Event, Link, Stored
from ledger.pure.facts import Facts, IntentFacts, TaskCreated
from ledger.pure.state import Overlay, State


def text(words: str | None) -> bytes | None:
    """A part that holds a person's words, if there are any."""
    return _codec.encode(words) if words else None


class Draft:
    def __init__(self, after: Link, actor: str) -> None:
        self.after = after
        self.actor = actor
        self.at: datetime = clock.now()
        self.events: list[Event] = []
        self.stored: list[Stored] = []
        self.contents: dict[str, bytes] = {}
        self.ciphertexts: dict[str, bytes] = {}
        self.guards: dict[str, int] = {}

    def add(self, facts: Facts, /, *, ref: int | None = None, **parts: bytes | None) -> Event:
        """Add an event. Each keyword is a new part; `facts.parts` may name existing ones."""
        new = {name: self._encrypt(part) for name, part in parts.items() if part is not None}
        return self._add(facts.model_copy(update={"parts": facts.parts | new}), ref)

    def _add(self, facts: Facts, ref: int | None) -> Event:
        return self._chain(facts, ref=ref)

    def _encrypt(self, content: bytes) -> str:
        commitment, ciphertext = keyfile.keys().encrypt(self.after.chain, content)
        self.contents[commitment], self.ciphertexts[commitment] = content, ciphertext
        return commitment

    def _chain(
        self, facts: Facts, *, ref: int | None, agent: str | None = None, action: str | None = None
    ) -> Event:
        event, stored = events.make(
            keyfile.keys(),
            self.end,
            facts,
            at=self.at,
            actor=self.actor,
            agent=agent,
            ref=ref,
            action=action,
        )
        self.events.append(event)
        self.stored.append(stored)
        return event

    @property
    def end(self) -> Link:
        if not self.events:
            return self.after
        return Link(self.after.chain, self.events[-1].header.seq, self.events[-1].hash)


class TaskDraft(Draft):
    """`state` is the task as it will be once these events are committed."""

    def __init__(self, base: State, actor: str) -> None:
        super().__init__(base.link, actor)
        self.at = max(self.at, base.task.status_at)
        self.state = Overlay(base)

    def _add(self, facts: Facts, ref: int | None) -> Event:
        action = None
        if isinstance(facts, IntentFacts):
            action = fold_intents.digest_for(self.state, facts)
            if ref is None and (intent := self.state.intents.get(facts.intent)):
                ref = intent.seq
        event = self._chain(facts, ref=ref, agent=self.state.task.agent, action=action)
        fold.step(self.state, event)
        return event


class FirstDraft(TaskDraft):
    """The event that creates a task."""

    def __init__(
        self, task: UUID, actor: str, agent: str, facts: TaskCreated, input: bytes
    ) -> None:
        Draft.__init__(self, Link(task), actor)
        facts = facts.model_copy(update={"parts": {"input": self._encrypt(input)}})
        self.state = Overlay(fold.step(None, self._chain(facts, ref=None, agent=agent)))
