"""What the parts of the scheduler all need to know about the agent's running code."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any

from counterfoil._runtime.losses import Flow, Losses
from counterfoil._runtime.pending import PendingCall
from counterfoil.protocol import Request


@dataclass
class Activity:
    is_agent_code: Callable[[Context], bool]
    losses: Losses = field(default_factory=Losses)
    loop: asyncio.AbstractEventLoop | None = None
    """The loop that the agent's own code runs on: ours, or a remote application's."""
    owns_loop: bool = False
    main: asyncio.Task[Any] | None = None
    tasks: dict[asyncio.Task[Any], None] = field(default_factory=dict)
    """The agent's other asyncio tasks that have not ended, in order."""
    flows: dict[asyncio.Future[Any], Flow] = field(default_factory=dict)
    failures: list[asyncio.Future[Any]] = field(default_factory=list)
    awaiting: dict[asyncio.Future[Any], tuple[Flow, Request | None]] = field(default_factory=dict)
    """The calls and threads that its tasks are waiting for. A thread has no request."""
    finishers: list[Callable[[], Awaitable[None]]] = field(default_factory=list)
    """What frameworks' guards must finish when the agent's coroutine has returned."""
    external_calls: set[PendingCall] = field(default_factory=set)
    """Calls from other threads and loops. The agent's loop may be blocked until they return."""
