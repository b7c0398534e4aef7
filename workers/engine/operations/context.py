"""What an operation works with. The server lacks the agent's classes, so values stay as bytes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import UUID

import msgspec

from counterfoil import codec
from counterfoil.protocol import Operation
from ledger.format import facts as f
from ledger.format import packing
from ledger.format.events import Event
from ledger.format.state import TaskState
from ledger.store.draft import TaskDraft
from workers.engine.replay.history import History


@dataclass
class OperationContext:
    draft: TaskDraft
    history: History
    operation: Operation

    @property
    def task(self) -> TaskState:
        return self.draft.state.task

    @property
    def key(self) -> UUID:
        return self.history.call_id(self.operation.address)

    @property
    def earlier(self) -> f.Facts | None:
        return self.history.replay.at(self.operation.address)

    @cached_property
    def stored(self) -> dict[str, bytes]:
        return packing.members(self.operation.arguments)

    def argument(self, name: str) -> Any:
        return codec.plain(self.stored[name])

    @cached_property
    def options(self) -> dict[str, Any]:
        options: dict[str, Any] = codec.plain(self.operation.options)
        return options

    def record(
        self, kind: type[f.CallFacts], parts: Mapping[str, bytes | None] | None = None, **facts: Any
    ) -> None:
        """Add an event about this call. The first has the arguments, and later ones refer to it."""
        address, name = self.operation.address, self.operation.name
        record = self.history.replay.records.get(address)
        drafted = (e.header.seq for e in self.draft.events if isinstance(e.facts, f.CallFacts))
        began = record.began if record else next(drafted, None)
        parts = {"arguments": None if began else self.operation.arguments, **(parts or {})}
        self.draft.add(kind(address=address, name=name, **facts), ref=began, **parts)

    def record_repeat(self, first: Event, parts: Mapping[str, bytes]) -> None:
        """Record that the message or signal was not sent, because event `first` already sent it."""
        assert isinstance(first.facts, f.Sent)
        facts = msgspec.structs.asdict(first.facts)
        del facts["address"], facts["name"], facts["parts"]
        facts |= {"first_task": first.header.task, "first_seq": first.header.seq}
        self.record(type(first.facts), parts, **facts)
