"""An empty installation, in which the test plays every person and moves the clock."""

import copy
from collections.abc import Iterable
from typing import Any

from counterfoil import _options, codec
from counterfoil._definitions.agent import Agent
from counterfoil._options import Duration
from counterfoil.testing._server import ServerHandle, as_json
from counterfoil.testing._task import Task
from counterfoil.testing._views import Question, Request

__tracebackhide__ = True  # pytest then shows a failure at the test's own line.

Named = Agent[..., Any] | str


class Bench:
    """Runs every agent imported so far. Making one empties the ledger, and ends the last bench.

    `policy` is a policy's TOML. The groups that it names exist, and so do `groups`. In each
    decision, `by` is the group of the person who makes it, and `tool` picks among the requests.
    """

    def __init__(self, *, policy: str = "", groups: str | Iterable[str] = ()) -> None:
        self._handle = ServerHandle(policy, _options.as_list(groups))

    def start(self, agent: Named, /, **input: Any) -> Task:
        id = self._handle.act(lambda people: people.start(_name(agent), as_json(input)))
        return Task(self._handle, id)

    def deliver(
        self, agent: Named, key: str, name: str, value: Any = None, /, **input: Any
    ) -> Task:
        """Signal the agent's live task with this key, or start one that has the signal waiting."""
        sent, given = as_json(value), as_json(input)
        id = self._handle.act(lambda people: people.deliver(_name(agent), key, name, sent, given))
        return Task(self._handle, id)

    def tasks(self, agent: Named) -> list[Task]:
        """All of the agent's tasks, oldest first, whoever started them."""
        return [Task(self._handle, id) for id in self._handle.server.views.tasks(_name(agent))]

    def skip(self, duration: Duration) -> None:
        """Move the clock on. What falls due on the way happens, in order."""
        with self._handle.server.acting():
            self._handle.server.skip(_options.seconds("skip()", duration, allow_zero=True))

    def deploy(self, code: Agent[..., Any], *, instead_of: Named | None = None) -> None:
        """From now on, run this code under its own name, or under another agent's."""
        renamed = copy.copy(code)
        renamed.name = _name(instead_of or code)
        vars(renamed).pop("version", None)
        with self._handle.server.acting():
            self._handle.server.deploy(renamed)

    @property
    def requests(self) -> list[Request]:
        """The pending approvals, oldest first."""
        return [
            Request(each.id, each.tool, codec.decode(each.arguments), each.summary, each.groups)
            for each in self._handle.server.views.requests()
        ]

    @property
    def questions(self) -> list[Question]:
        """The open questions, oldest first."""
        return self._handle.server.views.questions()

    def approve(self, tool: str | Request | None = None, *, by: str | None = None) -> Request:
        """Cast one vote as a member of the group `by`, or else as many as the request needs."""
        request = self._request(tool)
        self._handle.act(lambda people: people.approve(request.id, by))
        return request

    def reject(
        self, reason: str, tool: str | Request | None = None, *, by: str | None = None
    ) -> Request:
        request = self._request(tool)
        self._handle.act(lambda people: people.reject(request.id, by, reason))
        return request

    def request_changes(
        self, comment: str, tool: str | Request | None = None, *, by: str | None = None
    ) -> Request:
        request = self._request(tool)
        self._handle.act(lambda people: people.request_changes(request.id, by, comment))
        return request

    def edit(
        self, changes: dict[str, Any], tool: str | Request | None = None, *, by: str | None = None
    ) -> Request:
        """Change some arguments. The call then needs approval again."""
        request = self._request(tool)
        self._handle.act(lambda people: people.edit(request.id, by, as_json(changes)))
        return request

    def answer(
        self, value: Any, question: Question | None = None, *, by: str | None = None
    ) -> Question:
        asked = question or self._handle.until(lambda: self.questions or None, "a question")[0]
        self._handle.act(lambda people: people.answer(asked.id, by, as_json(value)))
        return asked

    def _request(self, tool: str | Request | None) -> Request:
        if isinstance(tool, Request):
            return tool
        return self._handle.until(
            lambda: next((r for r in self.requests if tool in (None, r.tool)), None),
            f"a request to approve {tool or 'a call'}",
        )


def _name(agent: Named) -> str:
    return agent if isinstance(agent, str) else agent.name
