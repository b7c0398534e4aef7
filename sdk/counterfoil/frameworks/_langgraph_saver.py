"""Stands in for a graph's checkpointer during one turn. `_conversations` says what a turn is.

The ledger records only which checkpoint was read, and its pending writes, which may change later.
New checkpoints have the same ids on every replay, so saving a turn twice changes nothing.
"""

import asyncio
import base64
import contextlib
import copy
import hashlib
import secrets
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import WRITES_IDX_MAP, BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.base.id import UUID
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel._checkpoint import TranscriptForks, copy_checkpoint
from pydantic import SecretStr

from counterfoil._runtime.context import Branch
from counterfoil._runtime.loop import running
from counterfoil.frameworks import _langgraph_store, _runs
from counterfoil.frameworks._conversations import ConversationTurn, Json, run_now
from counterfoil.frameworks._langgraph_store import MERGED_UNTIL, TURN, Store, Update

_FILES = "PRAGMA database_list"
_UNIX_EPOCH = 0x01B21DD213814000
"""In the time of a checkpoint's id, which counts tenths of a microsecond from 1582."""


@dataclass
class _Put:
    saved: CheckpointTuple
    new_versions: Any


@dataclass
class _PutWrites:
    config: RunnableConfig
    writes: list[tuple[str, Any]]
    task_id: str
    task_path: str


class TurnSaver(BaseCheckpointSaver[Any]):
    def __init__(
        self,
        branch: Branch,
        saver: BaseCheckpointSaver[Any],
        config: RunnableConfig,
        *,
        writes: bool,
    ) -> None:
        self.saver, self.serde, self.branch = saver, saver.serde, branch
        self._root = _at(config, checkpoint_id=None)
        self.thread = str(config["configurable"]["thread_id"])
        self._writes = writes
        self._held: list[_Put | _PutWrites] = []
        self._reads: dict[object, Json] = {}
        self._start: Json = {}
        self._saved: Json | None = None
        self.updates: list[Update] = []
        """What the turn's nodes wrote to the state, in case the thread has moved on meanwhile."""

    # The beginning and the end of the turn

    async def begin(self, *, is_async: bool, is_new_input: bool = False) -> None:
        in_memory = await _is_in_memory(self.saver, is_async)
        turn = self._turn = ConversationTurn(
            self.branch, "langgraph", self.thread, writes=self._writes, in_memory=in_memory
        )
        if not self._writes:
            return
        store, is_old = self._store(is_async), turn.is_from_old_release()
        if (saved := turn.recall("saved")) is None:
            await turn.join(is_async=is_async)
        if (start := turn.recall("start")) is None:
            base = head = await store.get_tuple(self._root)
            if is_old and is_new_input:
                base = await _langgraph_store.before_unfinished_turns(store, head)
            start = self._note(base) | {"head": head and head.checkpoint["id"]}
            start["step"] = base.metadata["step"] + 1 if base else 0
            start |= {"task": turn.task, "time": _time_after(head), "turn": secrets.token_hex(8)}
            turn.record(start, "start")
        if start["task"] != turn.task and not saved:
            # A fork may take another path, so its checkpoints must come after its source's.
            if (fork := turn.recall("fork", turn.task)) is None:
                fork = {"time": _time_after(await store.get_tuple(self._root))}
                turn.record(fork, "fork", turn.task)
            start |= fork
        self._start, self._saved = start | (saved or {}), saved
        self._reads[_place(self._root)] = start

    async def end(self, error: BaseException | None, channels: Any, *, is_async: bool) -> None:
        turn = self._turn
        if turn.is_unfinished(error):
            return
        is_wanted = turn.may_write and not (self._saved or turn.is_from_old_release())
        if is_wanted or turn.in_memory:
            await self._save(self._store(is_async), channels)
        if not self._saved:
            turn.record({"time": self._start["time"]}, "saved")
        turn.leave()

    async def _save(self, store: Store, channels: Any) -> None:
        head, name = await store.get_tuple(self._root), self._start["turn"]
        about: Any = head.metadata if head else {}
        is_ours = about.get(TURN) == name and MERGED_UNTIL not in about
        has_moved = head and head.checkpoint["id"] != self._start["head"] and not is_ours
        must_merge = has_moved and self.updates
        forks: dict[object, TranscriptForks] = {}
        for held in self._held:
            config = held.saved.config if isinstance(held, _Put) else held.config
            line = _place(config)[:2]
            if must_merge and line == _place(self._root)[:2]:
                continue
            if isinstance(held, _PutWrites):
                await store.put_writes(config, held.writes, held.task_id, held.task_path)
                continue
            saved = held.saved
            parent = saved.parent_config or _at(config, checkpoint_id=None)
            if line not in forks:
                earlier = await store.get_tuple(parent) if saved.parent_config else None
                forks[line] = TranscriptForks(earlier.checkpoint if earlier else None)
            metadata = {**saved.metadata, TURN: name}
            await store.put(forks[line], parent, saved.checkpoint, metadata, held.new_versions)
        if head and must_merge:
            id = _checkpoint_id(_time_after(head), name)
            await _langgraph_store.merge(store, head, channels, self.updates, name, id)

    @property
    def first_step(self) -> int:
        return int(self._start["step"])

    def checkpoint_id(self, step: int) -> str:
        return _checkpoint_id(self._start["time"] + step + 2, self._start["turn"])

    def _is_new(self, id: object) -> bool:
        return bool(self._start) and str(id)[-12:] == self.checkpoint_id(0)[-12:]

    def _store(self, is_async: bool) -> Store:
        return Store(self.saver, self._turn, is_async)

    # Reading

    async def _get_tuple(self, config: RunnableConfig, is_async: bool) -> CheckpointTuple | None:
        if not _runs.agent_code():  # A graph that runs inside a step or a tool is not replayed.
            return await self._store(is_async).get_tuple(config)
        place = thread, ns, id = _place(config)
        puts = [held.saved for held in list(self._held) if isinstance(held, _Put)]
        own = [
            s for s in puts if _place(s.config) in (place, (thread, ns, id or s.checkpoint["id"]))
        ]
        if own:
            saved = own[-1]._replace(config=_bare(own[-1].config))
            return self._with_held_writes(saved._replace(checkpoint=_copy(saved.checkpoint)))
        if self._is_of_new_task(config):
            return None
        store = self._store(is_async)
        if (read := self._reads.get(place) or self._turn.recall("read", place)) is None:
            self._turn.record(read := self._note(await store.get_tuple(config)), "read", place)
        self._reads[place] = read
        found = await store.get_tuple(_at(config, checkpoint_id=read["id"])) if read["id"] else None
        if found is None:
            return None
        writes = [(task, channel, self._load(*value)) for task, channel, *value in read["writes"]]
        found = found._replace(config=_bare(found.config), pending_writes=writes)
        return self._with_held_writes(found)

    def _note(self, saved: CheckpointTuple | None) -> Json:
        """What to record of a read."""
        pending = (saved and saved.pending_writes) or ()
        writes = [[task, channel, *self._dump(value)] for task, channel, value in pending]
        return {"id": saved and saved.checkpoint["id"], "writes": writes}

    def _dump(self, value: object) -> tuple[str, SecretStr]:
        """The ledger cannot look for secrets in these bytes, so it treats them all as one.

        The dashes, which decoding ignores, keep a short value from matching ordinary text.
        """
        kind, data = self.serde.dumps_typed(value)
        return kind, SecretStr("-" * 16 + base64.b64encode(data).decode())

    def _load(self, kind: str, data: SecretStr) -> Any:
        return self.serde.loads_typed((kind, base64.b64decode(data.get_secret_value())))

    def _with_held_writes(self, saved: CheckpointTuple) -> CheckpointTuple:
        writes = list(saved.pending_writes or ())
        for held in list(self._held):
            if isinstance(held, _PutWrites) and _place(held.config) == _place(saved.config):
                replaced = {
                    (held.task_id, name) for name, _ in held.writes if name in WRITES_IDX_MAP
                }
                writes = [write for write in writes if write[:2] not in replaced]
                writes += [(held.task_id, *write) for write in held.writes]
        return saved._replace(pending_writes=writes)

    def _is_of_new_task(self, config: RunnableConfig) -> bool:
        """Whether this is a subgraph's namespace that the store cannot have heard of."""
        parents = config["configurable"].get("checkpoint_map") or {}
        return ":" in _place(config)[1] and any(map(self._is_new, parents.values()))

    async def _list(self, config: Any, is_async: bool, **options: Any) -> Sequence[CheckpointTuple]:
        store = self._store(is_async)
        if not _runs.agent_code():
            return await store.list(config, **options)
        if self._is_of_new_task(config):
            return []
        label = "list", _place(config), options.get("filter"), options.get("limit")
        if (listed := self._turn.recall(*label)) is None:
            found = await store.list(config, **options)
            self._turn.record({"places": [_place(each.config)[1:] for each in found]}, *label)
            return found
        places = (_at(config, checkpoint_ns=ns, checkpoint_id=id) for ns, id in listed["places"])
        again = [await store.get_tuple(place) for place in places]
        return [each._replace(config=_bare(each.config)) for each in again if each]

    # Writing

    def _hold(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        parent = config if config["configurable"].get("checkpoint_id") else None
        own = _at(config, checkpoint_id=checkpoint["id"])
        saved = CheckpointTuple(own, _copy(checkpoint), dict(metadata), parent, [])  # type: ignore[arg-type]
        self._held.append(_Put(saved, new_versions))
        return _bare(own)

    def _hold_writes(self, config: Any, writes: Any, task_id: str, task_path: str) -> None:
        self._held.append(_PutWrites(config, list(writes), task_id, task_path))

    # LangGraph's interface

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return run_now(self._get_tuple(config, False))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await self._get_tuple(config, True)

    def list(self, config: RunnableConfig | None, **options: Any) -> Iterator[CheckpointTuple]:
        return iter(run_now(self._list(config, False, **options)))

    async def alist(self, config: Any, **options: Any) -> AsyncIterator[CheckpointTuple]:
        for saved in await self._list(config, True, **options):
            yield saved

    def put(self, *args: Any, **kwargs: Any) -> Any:
        return (self._hold if _runs.agent_code() else self.saver.put)(*args, **kwargs)

    async def aput(self, *args: Any, **kwargs: Any) -> Any:
        if _runs.agent_code():
            return self._hold(*args, **kwargs)
        return await self.saver.aput(*args, **kwargs)

    def put_writes(self, config: Any, writes: Any, task_id: str, task_path: str = "") -> None:
        if _runs.agent_code():
            return self._hold_writes(config, writes, task_id, task_path)
        return run_now(self._store(False).put_writes(config, writes, task_id, task_path))

    async def aput_writes(
        self, config: Any, writes: Any, task_id: str, task_path: str = ""
    ) -> None:
        if _runs.agent_code():
            return self._hold_writes(config, writes, task_id, task_path)
        return await self._store(True).put_writes(config, writes, task_id, task_path)

    def get_delta_channel_history(self, *, config: Any, channels: Any) -> Any:
        owner: Any = super() if self._is_new(_place(config)[2]) else self.saver
        return owner.get_delta_channel_history(config=config, channels=channels)

    async def aget_delta_channel_history(self, *, config: Any, channels: Any) -> Any:
        owner: Any = super() if self._is_new(_place(config)[2]) else self.saver
        return await owner.aget_delta_channel_history(config=config, channels=channels)

    def get_transcript(self, **options: Any) -> Any:
        return self.saver.get_transcript(**options)

    async def aget_transcript(self, **options: Any) -> Any:
        return await self.saver.aget_transcript(**options)

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self.saver.get_next_version(current, channel)

    def with_allowlist(self, extra_allowlist: Any) -> Self:
        return self  # The root graph has already given its list to the real saver.


async def _is_in_memory(saver: Any, is_async: bool) -> bool:
    library = type(getattr(saver, "conn", None)).__module__.partition(".")[0]
    if library == "sqlite3":
        with saver.lock:
            return not saver.conn.execute(_FILES).fetchone()[2]
    if library == "aiosqlite":
        if not is_async:  # Like the saver's own sync methods, this is for other threads only.
            if running() is saver.loop:
                return False
            return asyncio.run_coroutine_threadsafe(_is_in_memory(saver, True), saver.loop).result()
        await saver.setup()
        return not (await saver.conn.execute_fetchall(_FILES))[0][2]
    return isinstance(saver, InMemorySaver)


def _place(config: RunnableConfig) -> tuple[str, str, str | None]:
    given = config["configurable"]
    return str(given["thread_id"]), given.get("checkpoint_ns", ""), given.get("checkpoint_id")


def _at(config: RunnableConfig, **changes: Any) -> RunnableConfig:
    """Keep the rest of the config, which a saver may read for a user's id or for metadata."""
    return {**config, "configurable": {"checkpoint_ns": "", **config["configurable"], **changes}}


def _bare(config: RunnableConfig) -> RunnableConfig:
    names = "thread_id", "checkpoint_ns", "checkpoint_id"
    return {"configurable": dict(zip(names, _place(config), strict=True))}


def _copy(checkpoint: Any) -> Any:
    """A reducer may change a list or a dict in place, after its checkpoint was put."""
    copied = copy_checkpoint(checkpoint)
    for name, value in copied["channel_values"].items():
        if isinstance(value, list | dict | set):
            copied["channel_values"][name] = copy.copy(value)
    return copied


def _time_after(head: CheckpointTuple | None) -> int:
    """A saver's latest checkpoint is the one with the highest id, whatever the clock says."""
    now = time.time_ns() // 100 + _UNIX_EPOCH
    with contextlib.suppress(ValueError):
        if head and (id := UUID(head.checkpoint["id"])).version == 6:
            return max(now, id.time + 1)
    return now


def _checkpoint_id(time: int, turn: str) -> str:
    """Make a version 6 UUID, whose last 48 bits say which turn it belongs to."""
    node = int(hashlib.sha256(turn.encode()).hexdigest()[:12], 16)
    return str(UUID(int=(time >> 12) << 80 | (time & 0xFFF) << 64 | node, version=6))
