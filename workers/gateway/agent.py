"""The agent that stands for an upstream. Each of its tasks makes one tool call."""

import time
from typing import Any, cast

from counterfoil import ResultNotStored, codec
from counterfoil import protocol as p
from counterfoil.hosting import Agent, tools
from ledger.store.database import Unreachable, reconnect
from workers.gateway.progress import ADDRESS
from workers.gateway.tool import UpstreamTool
from workers.gateway.upstream import Unsent, Upstream


def _call(tool: str, arguments: dict[str, Any]) -> dict[str, str]:
    """This gives the agent its schemas. `UpstreamAgent.run` does the work."""
    raise NotImplementedError


class UpstreamAgent(Agent[..., Any]):
    """It talks to the backend itself, since its tools are not known until the upstream says."""

    def __init__(self, upstream: Upstream) -> None:
        super().__init__(
            _call,
            name=upstream.server.name,
            timeout=300,
            version=1,
            budget=None,
            concurrency=None,
            secret=(),
            subscribe=(),
            compensate_on_failure=False,
        )
        self.upstream = upstream

    @property
    def fingerprint(self) -> None:
        return None

    def document(self) -> dict[str, Any]:
        settings = self.upstream.server.settings
        gateway = {"hold": settings.hold, "repeat_window": settings.repeat_window}
        return super().document() | {"gateway": gateway}

    def tool(self, name: str) -> UpstreamTool:
        """The tool as it now is. It is also put where the worker looks for a readback's tool."""
        tool = UpstreamTool(self.upstream, name)
        tools[tool.name] = cast(Any, tool)
        return tool

    def run(self, backend: p.Backend, saved: p.SavedState) -> p.Ending:
        given = codec.decode(saved.state)
        name = given["tool"]
        if name not in self.upstream.tools:
            self._list_again()  # Another worker has seen the tool first.
        if name not in self.upstream.tools:
            return p.Raised("UnknownTool", f"This worker's server does not offer {name}.")
        answer = self._answer(backend, name, given["arguments"])
        if isinstance(answer, p.Raise) and answer.code != ResultNotStored.code:
            # The task does not fail, since nobody need act. Its stage tells lists what happened.
            stage = codec.encode({"stage": "not done"})
            marker = p.Operation(f"{ADDRESS}+case.1", "case", codec.encode({}), stage)
            if backend.recall(marker) is None:
                backend.ask(marker)
            return p.Returned(codec.encode({"outcome": answer.code, "message": answer.message}))
        return p.Returned(codec.encode({"outcome": "done"}))

    def _answer(self, backend: p.Backend, name: str, arguments: dict[str, Any]) -> p.Answer:
        resumed = backend.is_behind()
        tool, call = self._request(name, arguments, resumed)
        answer = backend.recall(call)
        while answer is None:
            match move := backend.ask(call):
                case p.Return() | p.Raise():
                    answer = move
                case p.Prepare():
                    # After a wait, such as for approval, the tool may no longer be what it was.
                    fault = self._list_again() if resumed else None
                    if resumed:
                        tool, call = self._request(name, arguments, resumed)
                    backend.report(call, move, fault or tool.prepare(move.arguments, move.changes))
                case p.Run():
                    backend.report(call, move, tool.send(move))
                case _:
                    time.sleep(backend.wait([call.address]))
                    backend.refresh()
                    tool, call = self._request(name, arguments, resumed)
        return answer

    def _request(
        self, name: str, arguments: dict[str, Any], resumed: bool
    ) -> tuple[UpstreamTool, p.ToolCall]:
        while True:
            tool = self.tool(name)
            try:
                return tool, tool.request(arguments, resumed=resumed)
            except Unreachable:  # Wait for the database, as the engine does.
                reconnect()
                time.sleep(0.2)

    def _list_again(self) -> p.Raised | None:
        try:
            self.upstream.list_again()
        except Unsent as why:
            return p.Raised("Unsent", str(why))
        return None
