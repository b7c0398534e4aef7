"""Reads a task's events, checks them, and keeps what a worker derives from them."""

from collections.abc import Callable, Mapping
from uuid import UUID

from counterfoil.protocol import Answer, SavedState
from ledger.format import facts as f
from ledger.format import fold, packing
from ledger.format.events import ChainEnd, Damaged, Event
from ledger.format.state import State, TaskState, call_id
from ledger.store import reading, snapshots, tables
from ledger.store.draft import TaskDraft
from ledger.store.known_secrets import KnownSecrets
from ledger.store.pieces import Pieces
from workers.engine.budgets import LoopDetector, UncountedUsage
from workers.engine.replay.matching import Replay
from workers.engine.work.duplicates import EffectIndex
from workers.engine.work.messages import MessageIndex
from workers.engine.work.relatives import ForkCache

_WORTH_SAVING = 50
"""Reading fewer events than this is quicker than saving a snapshot."""


class History:
    """A `writer.StateSource` that is folded from checked events, never from the tables."""

    def __init__(self, task: UUID, claimed: TaskState | None = None) -> None:
        """`claimed` is the task's row, if the caller has just written it."""
        self.task, self._claimed = task, claimed
        self.pieces = Pieces()
        self.secrets = KnownSecrets()
        self.reaches: Callable[[str], bool] = lambda agent: True
        """Whether the task may read or act on an agent's tasks. Only remote tasks are limited."""
        self.fork_cache = ForkCache()
        self.effects = EffectIndex(self.fork_cache)
        self.messages = MessageIndex(self.fork_cache)
        self._visited: set[str] = set()
        self._start(None)

    def _start(self, state: State | None) -> None:
        self._state = state
        self._since = state.task.seq if state else 0
        self.stored: dict[str, bytes] = {}
        """The parts that the events since the last continuation brought, not yet unpacked."""
        self.open_intents: set[UUID] = set()
        """A snapshot is saved only when there are none."""
        self.replay = Replay(self.part, self._visited)
        self.replay.last_cause = self._since or None
        self.loop = LoopDetector()
        self.uncounted = UncountedUsage()

    def load(self, *, whole: bool = False) -> None:
        """Read and check the events. The tables must agree, which shows that none was cut off.

        Reading starts from the snapshot of a recent continuation, unless `whole` is set.
        """
        claimed, self._claimed = self._claimed, None
        continued = claimed is None or claimed.continuation > 0
        mark = snapshots.CONTINUATION
        self._start(snapshots.latest(self.task, mark, mark) if continued and not whole else None)
        if claimed and claimed.epoch == 1 and self.current(refresh=True).task == claimed:
            return  # It has never run, so it has no other rows to compare.
        while True:
            since = self._since
            cached = tables.load(self.task, whole=True, since=since)
            before = self._state.task.seq if self._state else 0
            state = self.current(refresh=True)
            settled = state.task.seq <= cached.task.seq or state.task.seq == before
            if settled and since == self._since:
                break  # Otherwise someone wrote between the two readings.
        tables.compare(state, cached, since)

    def load_until(self, seq: int) -> None:
        """Read only the events before that one."""
        for event, stored in reading.follow(ChainEnd(self.task)):
            if event.header.seq >= seq:
                break
            self._take(event, stored)

    def current(self, *, refresh: bool = False) -> State:
        if refresh:
            try:
                self._catch_up()
            except Damaged:
                if not self._since:
                    raise
                self._start(None)  # The event may refer to an intent that the snapshot lacks.
                self._catch_up()
        if self._state is None:
            raise Damaged(self.task, 1, "missing", "it is missing")
        return self._state

    def _catch_up(self) -> None:
        end = self._state.link if self._state else ChainEnd(self.task)
        for event, stored in reading.follow(end):
            self._take(event, stored)

    def _take(self, event: Event, stored: Mapping[str, bytes]) -> None:
        self._state = fold.step(self._state, event)
        self._note(event, stored)

    def committed(self, draft: TaskDraft) -> None:
        state = self.current()
        state.task = draft.state.task
        for rows, changed in zip(state.rows, draft.state.changed.rows, strict=True):
            rows.update(changed)
        for event in draft.events:
            self._note(event, draft.contents)

    def _note(self, event: Event, stored: Mapping[str, bytes]) -> None:
        facts, state = event.facts, self.current()
        if isinstance(facts, f.IntentFacts):
            if state.intents[facts.intent].is_open:
                self.open_intents.add(facts.intent)
            else:
                self.open_intents.discard(facts.intent)
        elif type(facts) is f.TaskContinued:
            self.replay, self.stored = Replay(self.part, self._visited), {}
        for commitment in facts.parts.values():
            if (content := stored.get(commitment)) is not None:
                self.stored[commitment] = content
                if packing.is_secret(content):
                    self.secrets.learn([content])
        self.replay.note(event, state)
        self.loop.note(event, self.stored)
        self.uncounted.note(facts)

    def continued(self) -> None:
        """After `cf.Continue`, save a snapshot if enough has happened and nothing is open."""
        self._visited.clear()
        state = self.current()
        if state.task.seq < self._since + _WORTH_SAVING or self.open_intents:
            return
        if not any(question.status == "pending" for question in state.questions.values()):
            self._state, self._since = snapshots.save(state, snapshots.CONTINUATION), state.task.seq

    def saved(self) -> SavedState:
        task = self.current().task
        return SavedState(self.part(task.saved), task.state_version, task.continuation)

    def part(self, commitment: str, *, secrets: bool = True) -> bytes:
        content = self.stored.get(commitment)
        if content is not None and packing.is_plain(content):
            return content
        return reading.part(self.task, commitment, self.stored, secrets=secrets)

    def answer(self, address: str) -> Answer | None:
        return self.replay.answer(address, self.current())

    def call_id(self, address: str) -> UUID:
        """The id of the call at this address, whether it is on record or about to be."""
        record = self.replay.records.get(address)
        if record and isinstance(record.facts, f.IntentCreated):
            return record.facts.intent
        return call_id(self.task, address, (record or self.current().task).retries)
