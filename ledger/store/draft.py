"""A draft is the events of one commit, already hashed, encrypted and folded, but not written.

The `hide` methods, `withhold` and `copy` each return the bytes to store for a value. They replace
its secrets with references, and attach each secret to the next event as a part of its own.
"""

from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from uuid import UUID

from counterfoil import codec
from ledger.format import events, fold, packing
from ledger.format.events import ChainEnd, Event, Stored
from ledger.format.facts import Facts, IntentFacts
from ledger.format.fold import intents as fold_intents
from ledger.format.records import replace
from ledger.format.state import Overlay, State
from ledger.format.tool_secrets import ToolSecretFinder
from ledger.store import clock, keyfile, known_secrets, reading

_PROSE = ("error", "summary", "detail")
"""Parts that only people read. A secret in one is blanked out, and the rest stays readable."""
_STRUCTURAL = ("about", "schema")
"""Parts that describe other values. They are read without secrets, so nothing is cut from them."""


def text(words: str | None) -> bytes | None:
    """A part that holds a person's words, if there are any."""
    return codec.encode(words) if words else None


class Outdated(Exception):
    """Raised by an `in_transaction` function to roll the commit back, and decide again."""


class Draft:
    def __init__(self, after: ChainEnd, actor: str) -> None:
        self.after = after
        self.actor = actor
        self.keys = keyfile.keys()
        self.at: datetime = clock.now()
        self.events: list[Event] = []
        self.stored: list[Stored] = []
        self.contents: dict[str, bytes] = {}
        self.ciphertexts: dict[str, bytes] = {}
        self.guards: dict[str, int] = {}
        self.transaction_hooks: list[Callable[[], object]] = []
        self.secrets = known_secrets.for_draft()
        self._attached: dict[str, str] = {}

    def add(self, facts: Facts, /, *, ref: int | None = None, **parts: bytes | None) -> Event:
        """Add an event. Each keyword is a new part; `facts.parts` may name existing ones."""
        given = {name: self.hide_typed(part) for name, part in parts.items() if part is not None}
        # Only now are all secrets known, since one part may repeat a secret of another.
        for name in given.keys() - _STRUCTURAL if self.secrets.texts else ():
            part = self.secrets.blank(given[name]) if name in _PROSE else given[name]
            given[name] = self.withhold(part)
        new = {name: self._encrypt(part) for name, part in given.items()}
        if new or self._attached:
            facts = replace(facts, parts=facts.parts | new | self._attached)
            self._attached = {}
        return self._add(facts, ref)

    def attach(self, name: str, content: bytes, salt: bytes = b"") -> str:
        """Give the next event one more part, and return its commitment."""
        self._attached[name] = self._encrypt(content, salt)
        return self._attached[name]

    def hide(self, arguments: bytes, secrets: Collection[str]) -> bytes:
        """Hide the arguments that are named in `secrets`."""
        return packing.hide(arguments, secrets, self._keep_secret) if secrets else arguments

    def hide_typed(self, value: bytes) -> bytes:
        """Hide the content of each pydantic secret, such as a `SecretStr`."""
        return packing.hide_typed(value, self._keep_secret)

    def withhold(self, value: bytes) -> bytes:
        """Hide pydantic secrets, and whatever repeats a secret that the task knows."""
        return self.secrets.hide(self.hide_typed(value), self._attach_secret)

    def hide_echoes(self, value: bytes, arguments: bytes, secrets: Collection[str]) -> bytes:
        """Hide whatever repeats a call's secret arguments in the value that it returned."""
        named = packing.members(arguments) if secrets else {}
        own = [arguments] if "$" in named else [named[name] for name in secrets if name in named]
        self.secrets.learn(b"\2" + each for each in (*own, *packing.typed_secrets(arguments)))
        return self.withhold(value)

    def learn_secrets(self, places: Collection[tuple[UUID, str]]) -> None:
        """Learn the secrets of these stored values. Call this before copying from them."""
        parts: dict[str, bytes] = {}
        reading.values(places, parts, secrets=True)
        self.secrets.learn(parts.values())

    def hide_found(self, value: bytes, finder: ToolSecretFinder) -> bytes:
        """Hide the secret arguments of any tool calls in a model's prompt or reply."""
        return finder.hide(value, self._keep_secret, self.contents)

    def copy(self, commitment: str, parts: Mapping[str, bytes]) -> bytes:
        """Copy another task's value. What was hidden there stays hidden here."""
        return packing.moved(parts[commitment], parts, self._keep_secret)

    def _keep_secret(self, value: bytes) -> str:
        self.secrets.learn([value])
        return self._attach_secret(value)

    def _attach_secret(self, value: bytes) -> str:
        return self.attach(f"{packing.SECRET}{len(self.contents)}", value)

    def in_transaction(self, write: Callable[[], object]) -> None:
        """Run `write` in the transaction that commits this draft, after its events are added."""
        self.transaction_hooks.append(write)

    def _add(self, facts: Facts, ref: int | None) -> Event:
        return self._chain(facts, ref)

    def _encrypt(self, content: bytes, salt: bytes = b"") -> str:
        commitment, ciphertext = self.keys.encrypt(self.after.chain, content, salt)
        self.contents[commitment], self.ciphertexts[commitment] = content, ciphertext
        return commitment

    def _chain(
        self, facts: Facts, ref: int | None, agent: str | None = None, action: str | None = None
    ) -> Event:
        keys, at = self.keys, self.at
        event, stored = events.make(keys, self.end, facts, at, self.actor, agent, ref, action)
        self.events.append(event)
        self.stored.append(stored)
        return event

    @property
    def end(self) -> ChainEnd:
        if not self.events:
            return self.after
        return ChainEnd(self.after.chain, self.events[-1].header.seq, self.events[-1].hash)


class TaskDraft(Draft):
    """`state` is the task as it will be once these events are committed."""

    def __init__(self, base: State, actor: str) -> None:
        super().__init__(base.link, actor)
        self.at = max(self.at, base.task.last_at)
        self.state = Overlay(base)
        self.base = base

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
    """The events that create a task, of which the first must be `task.created`."""

    def __init__(self, task: UUID, actor: str, agent: str) -> None:
        Draft.__init__(self, ChainEnd(task), actor)
        self._agent = agent

    def _add(self, facts: Facts, ref: int | None) -> Event:
        if self.events:
            return super()._add(facts, ref)
        event = self._chain(facts, ref=None, agent=self._agent)
        self.base = fold.step(None, event)
        self.state = Overlay(self.base)
        return event
