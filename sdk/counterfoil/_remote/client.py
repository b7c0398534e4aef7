"""`cf.Client`, the entry point for a task that runs in the user's own process."""

from collections.abc import Mapping
from typing import Any, Self
from uuid import UUID

import httpx

from counterfoil import _options, codec
from counterfoil._definitions.base import checked_name
from counterfoil._errors import DefinitionError
from counterfoil._options import Budget, Duration
from counterfoil._remote import encoding
from counterfoil._remote.channel import TaskChannel
from counterfoil._remote.connection import Connection
from counterfoil._remote.task import RemoteTask
from counterfoil._runtime.background import tracking
from counterfoil._tracing import nesting
from counterfoil.protocol.messages import RemoteClaim


class Client:
    """Runs tasks in this process. One client serves any number of threads and tasks.

    `patience` is how long it keeps trying a server that does not answer. `http` is for other TLS
    or proxy settings.
    """

    def __init__(
        self, url: str, token: str, *, patience: Duration = 30, http: httpx.Client | None = None
    ) -> None:
        seconds = _options.seconds("patience", patience, allow_zero=True)
        self._connection = Connection(url, token, seconds, http)
        # Install now, before a loop or a thread keeps a reference to a function that it wraps.
        tracking.install()

    def task(
        self,
        agent: str,
        *,
        key: str | None = None,
        id: UUID | str | None = None,
        wait: bool = True,
        input: Mapping[str, Any] | None = None,
        on_behalf_of: str | None = None,
        timeout: Duration = 300,
        budget: Budget | None = None,
        compensate_on_failure: bool = False,
        traceparent: str | None = None,
    ) -> RemoteTask:
        """Start or resume the agent's task with this `key`, or resume the one with this `id`.

        Without `wait`, it raises `Pending` where it would block for a person or a timer. `timeout`
        bounds the block's own code between two calls. A new task continues the trace of
        `traceparent`, which by default is the current OpenTelemetry span.
        """
        name = checked_name(agent, "an agent")
        if (key is None) == (id is None) or not isinstance(key, str | None):
            raise DefinitionError(
                "client.task() needs key=, the text that finds this piece of work again after a "
                "crash, such as a ticket's number. Or give id= alone, to resume a known task."
            )
        if key is None:
            claim = RemoteClaim.build(agent=name, task=str(id))
        else:
            claim = RemoteClaim.build(
                agent=name,
                key=key,
                input=None if input is None else codec.encode(dict(input)).decode(),
                on_behalf_of=on_behalf_of,
                budget=budget and encoding.budget(budget),
            )
            if traceparent := traceparent or nesting.current_traceparent():
                claim.traceparent = traceparent
        seconds = _options.seconds("timeout", timeout)
        channel = TaskChannel(self._connection, timeout=seconds, wait=wait)
        return RemoteTask(channel, claim, compensate=compensate_on_failure)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
