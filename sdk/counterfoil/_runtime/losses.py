"""Notices when the agent's code loses the result of a call that it made.

A result is lost when the code that received it is cancelled or raises. The code that goes on cannot
know that the effect happened, and may well ask for it again. So the scheduler reports lost calls to
the backend before it asks for anything else, and the backend gives a repeat the first result.

A `Flow` is one asyncio task, one of the agent's threads, or the agent's function itself. Its
`items` are the calls that it made and the flows that it started, so a block of code is a slice of
that list. When a block times out, everything in its slice is lost.
"""

import threading
from collections import deque
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from counterfoil.protocol import Operation, Request, ToolCall, has_effect


@dataclass(eq=False)
class Effect:
    """A tool call, or a spawn, join, publish or signal."""

    address: str
    identity: int
    """A hash of its name and arguments."""
    number: int = 0
    """How many effects the execution had asked for before it."""
    on_record: bool = False
    lost: bool = False


@dataclass(eq=False)
class Flow:
    parent: "Flow | None" = None
    own: bool = True  # False if a library started it.
    index: int = 0  # In its parent's `items`.
    items: "list[Effect | Flow]" = field(default_factory=list)
    lost: bool = False
    """Nobody will see its result, so the calls that it has yet to make are lost too."""
    lost_at: int = 0
    """How many effects the execution had asked for when it was lost."""
    unread: "dict[Flow, None]" = field(default_factory=dict)
    """Flows whose results this one has not read. They are lost once it continues."""
    has_called: bool = False
    timeouts: dict[Any, int] = field(default_factory=dict)
    """Timeouts that libraries have set here, each with the length that `items` had then."""

    def start(self, *, own: bool) -> "Flow":
        child = Flow(self, own, len(self.items), lost=self.lost, lost_at=self.lost_at)
        self.items.append(child)
        return child

    def lineage(self) -> "list[Flow]":
        """This flow, and then its ancestors."""
        flows = [self]
        while parent := flows[-1].parent:
            flows.append(parent)
        return flows


current_flow: ContextVar[Flow | None] = ContextVar("counterfoil_flow", default=None)


class Losses:
    """The lost results of one execution. Any thread may use it."""

    def __init__(self) -> None:
        self.root = Flow()
        self.cancelling: set[Flow] = set()  # Cancelled, but not yet ended.
        self._at_risk: dict[int, list[tuple[Effect, Flow]]] = {}
        self._made = 0
        self._seen: dict[int, list[Effect]] = {}
        """By identity, the effects of flows that were not lost, in order."""
        self._due: deque[str] = deque()
        self._lock = threading.Lock()

    def current(self) -> Flow:
        flow = current_flow.get()
        return flow if flow and flow.lineage()[-1] is self.root else self.root

    def add_call(self, request: Request) -> Effect | None:
        """Note a call by the current flow. Return its `Effect`, if it is one that can be lost."""
        if "+" in request.address:  # A side call, such as a note, says nothing of the code's path.
            return None
        flow = self.current()
        lineage = flow.lineage()
        for each in lineage:
            each.has_called = True
        self.continues(flow)
        is_join = isinstance(request, Operation) and request.name == "join"
        if not (has_effect(request) or is_join):
            return None
        identity = hash((isinstance(request, ToolCall), request.name, request.arguments))
        # A cancelled task may still be waiting for a call that was sent. If it then returns the
        # result, nothing was lost. But this repeat cannot wait to find that out, and nor can a
        # child, which may repeat any of the task's calls.
        is_spawn = isinstance(request, Operation) and request.name == "spawn"
        for key in list(self._at_risk) if is_spawn and self.cancelling else [identity]:
            for earlier, cancelled in self._at_risk.get(key, ()):
                if cancelled in self.cancelling and cancelled not in lineage:
                    self._lose([earlier])
        effect = Effect(request.address, identity, self._made, lost=flow.lost)
        self._made += 1
        if not flow.lost:
            self._seen.setdefault(identity, []).append(effect)
        elif replacement := self._replacement(flow, identity):
            # A member of a failed gather runs on, and the code has since done its work again.
            # This call takes that one's result, so the effect is no longer lost.
            self._lose([replacement])
            effect.lost = False
        flow.items.append(effect)
        return effect

    def _replacement(self, flow: Flow, identity: int) -> Effect | None:
        """The same call, made by code that went on after this flow was lost."""
        later = (e for e in self._seen.get(identity, ()) if e.number >= flow.lost_at)
        return next((effect for effect in later if not effect.lost), None)

    def recorded(self, effect: Effect) -> None:
        """Note that the backend knows of the call, so that its loss can be reported."""
        with self._lock:
            if effect.lost and not effect.on_record:
                self._due.append(effect.address)
            effect.on_record = True

    def cancel_requested(self, flow: Flow) -> None:
        if flow not in self.cancelling:
            self.cancelling.add(flow)
            parts = list(flow.items)
            for part in parts:
                if isinstance(part, Flow):
                    parts.extend(part.items)
                else:
                    self._at_risk.setdefault(part.identity, []).append((part, flow))

    def ended(self, flow: Flow, *, cancelled: bool, raised: bool) -> None:
        self.cancelling.discard(flow)
        if cancelled:
            self._lose([flow])
        elif flow.parent:
            # Its siblings may be about to make the same call on purpose, so this is not yet a loss.
            flow.parent.unread.update({flow: None} if raised else flow.unread)

    def continues(self, flow: Flow) -> None:
        """Mark its unread results as lost, because the flow calls, starts a task or returns."""
        if flow.unread:
            unread, flow.unread = flow.unread, {}
            self._lose(list(unread))

    def interrupted(self, flow: Flow, since: int) -> None:
        """Mark a block's calls as lost. `since` is the length of `flow.items` when it began."""
        self._lose(flow.items[since:])

    def take(self) -> list[str]:
        """Take the addresses of up to 1,000 lost calls that have not been reported yet."""
        return [self._due.popleft() for _ in range(min(1000, len(self._due)))]

    def put_back(self, addresses: list[str]) -> None:
        self._due.extend(addresses)

    def _lose(self, parts: "list[Effect | Flow]") -> None:
        with self._lock:
            for part in parts:
                if part.lost:
                    continue
                part.lost = True
                if isinstance(part, Flow):
                    part.lost_at = self._made
                    parts.extend(part.items)
                elif part.on_record:
                    self._due.append(part.address)
