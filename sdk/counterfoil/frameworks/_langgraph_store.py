"""Reaches a graph's real checkpointer, and deals with a thread that others have written to."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.pregel import _algo, _checkpoint, _utils

from counterfoil.frameworks._conversations import ConversationTurn

TURN = "counterfoil_turn"
"""In a checkpoint's metadata, the turn that made it."""
MERGED_UNTIL = "counterfoil_merged_until"
"""In the metadata of a merge, the last of the turn's own steps that it holds."""

_PENDING = ("branch:to:", "__pregel_tasks", "__start__")


class Update(NamedTuple):
    step: int
    channel: str
    value: Any


@dataclass
class Store:
    """The application's saver, through either its sync or its async methods."""

    saver: BaseCheckpointSaver[Any]
    turn: ConversationTurn
    is_async: bool

    async def call(self, owner: Any, name: str, /, *args: Any, **options: Any) -> Any:
        method = getattr(owner, f"a{name}" if self.is_async else name)
        return await self.turn.use_store(method, *args, **options)

    async def get_tuple(self, config: Any) -> CheckpointTuple | None:
        saved: CheckpointTuple | None = await self.call(self.saver, "get_tuple", config)
        return saved

    async def put(self, forks: _checkpoint.TranscriptForks, *args: Any) -> None:
        await self.call(forks, "put", self.saver, *args)

    async def put_writes(self, config: Any, writes: Any, task_id: str, task_path: str) -> None:
        path = (
            [task_path] if _checkpoint.put_writes_accepts_task_path(self.saver.put_writes) else []
        )
        await self.call(self.saver, "put_writes", config, writes, task_id, *path)

    async def list(self, config: Any, **options: Any) -> tuple[CheckpointTuple, ...]:
        found = await self.call(self.saver, "list", config, **options)
        return tuple([saved async for saved in found] if self.is_async else found)


async def merge(
    store: Store, head: CheckpointTuple, specs: Any, updates: list[Update], turn: str, id: str
) -> None:
    """Put a turn's updates on top of a thread that someone else added to while the turn ran.

    They go through the state's reducers, so messages are appended. It is one checkpoint, so a crash
    leaves all of it or none. Steps that an earlier try of the turn has saved are left out.
    """
    for earlier in await store.list(_thread(head), filter={TURN: turn}, limit=1):
        about: Any = earlier.metadata
        updates = [each for each in updates if each.step > about.get(MERGED_UNTIL, about["step"])]
    if not updates:
        return
    checkpoint, saver = _checkpoint.copy_checkpoint(head.checkpoint), store.saver
    channels, _ = await store.call(
        _checkpoint, "channels_from_checkpoint", specs, checkpoint, saver=saver, config=head.config
    )
    changed = set(checkpoint.get("updated_channels") or ())
    for update in updates:
        task = _algo.PregelTaskWrites((), "merge", [(update.channel, update.value)], [])
        changed |= _algo.apply_writes(checkpoint, channels, [task], saver.get_next_version, {})
    step = head.metadata["step"] + 1
    merged = _checkpoint.create_checkpoint(
        checkpoint,
        channels,
        step,
        id=id,
        updated_channels=changed,
        channels_to_snapshot={name for name in changed if isinstance(specs[name], DeltaChannel)},
    )
    versions = head.checkpoint["channel_versions"], merged["channel_versions"]
    metadata = {"source": "update", "step": step, "parents": {}}
    metadata |= {TURN: turn, MERGED_UNTIL: updates[-1].step}
    forks = _checkpoint.TranscriptForks(head.checkpoint)
    await store.put(
        forks, head.config, merged, metadata, _utils.get_new_channel_versions(*versions)
    )


async def before_unfinished_turns(
    store: Store, head: CheckpointTuple | None
) -> CheckpointTuple | None:
    """Go back over what Counterfoil 0.1 left in the thread each time that it ran a turn."""
    while head and _was_cut_short(head):
        while head and head.metadata.get("source") != "input":
            head = await store.get_tuple(head.parent_config) if head.parent_config else None
        head = await store.get_tuple(head.parent_config) if head and head.parent_config else None
    return head


def _was_cut_short(saved: CheckpointTuple) -> bool:
    has_work = any(
        name.startswith(_PENDING) for name in saved.checkpoint.get("updated_channels") or ()
    )
    return has_work and all(write[1] != "__interrupt__" for write in saved.pending_writes or ())


def _thread(saved: CheckpointTuple) -> Any:
    return {
        "configurable": {
            k: v for k, v in saved.config["configurable"].items() if k != "checkpoint_id"
        }
    }
