"""What the web server does with a `tools/call`: find or start its task, and note the answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from ledger import schemas
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, NotFound
from ledger.format import facts as f
from ledger.format.upstreams import UpstreamState
from ledger.models import Definition
from ledger.store import authorised, cases, clock, system_chain, writer
from ledger.store.draft import TaskDraft
from ledger.store.queries.catalog import agent_definition
from workers.engine.tasks import creation
from workers.gateway import arguments as checks
from workers.gateway import listing, notices, repeats, status
from workers.gateway.progress import QUICK, Progress
from workers.names import catalog

REPEAT = "counterfoil_repeat"
"""The argument in which a caller names the call that it means to repeat. No upstream sees it."""


class UnknownTool(NotFound):
    pass


@dataclass(frozen=True)
class Call:
    """The task that will answer a request."""

    task: UUID
    joined: bool = False
    """Whether an earlier request made the call."""
    outdated: bool = False
    """See `repeats.is_outdated`."""


@dataclass(frozen=True)
class Gateway:
    """One upstream, as one token may use it."""

    actor: Actor
    agent: Definition
    upstream: UpstreamState | None
    person: str | None
    issuer: str | None

    @classmethod
    def open(cls, actor: Actor, name: str) -> "Gateway":
        actor.require(May.CALL, name)
        agent = agent_definition(name) if name.isprintable() else None
        if agent is None or "gateway" not in agent.document:
            raise NotFound(
                "not_found",
                f"There is no MCP server {name[:100]!r}. Start a worker whose --mcp file has it.",
            )
        state = actor.system or system_chain.current()
        agent = authorised.agent(name, agent, state)
        token = state.tokens.get(actor.token) if actor.token else None
        person = f"user:{token.person}" if token and token.person else None
        issuer = token.issuer if token and token.issuer.startswith("user:") else None
        return cls(actor, agent, state.upstreams.get(name), person, issuer)

    @property
    def hold(self) -> float:
        return float(self.agent.document["gateway"]["hold"])

    def listed(self) -> UpstreamState:
        if self.upstream is None:
            raise Conflict(
                "upstream_unavailable",
                f"The server {self.agent.name} has not started yet. The Agents page says why.",
            )
        return self.upstream

    def call(self, name: str, given: Mapping[str, Any]) -> tuple[Call, Progress | None]:
        """Start the call's task. If the call was already made, return how far it has got too."""
        asked_at = clock.now()
        if (tool := self.listed().tools.get(name)) is None:
            raise _unknown(name)
        definition = catalog.document_of(tool.version)
        arguments = checks.as_sent({key: value for key, value in given.items() if key != REPEAT})
        caller = repeats.Caller(self.actor.id, self.person)
        equal = repeats.EqualCalls(
            caller, definition["name"], checks.identity(definition, arguments)
        )
        # Look for the earlier call first. Its outcome is owed even if the tool has changed since.
        if count := equal.count():
            earlier = Progress.of(equal.task(count - 1))
            window = self.agent.document["gateway"]["repeat_window"]
            is_repeat = repeats.is_repeat(earlier, caller, asked_at, window, given.get(REPEAT))
            if is_repeat and listing.is_idempotent(tool):
                # It cannot act twice, so "write x, write y, write x" may simply write x again.
                is_repeat = not repeats.was_lost_and_overtaken(earlier, caller, asked_at)
            if is_repeat:
                outdated = repeats.is_outdated(earlier, caller, asked_at, window)
                return Call(earlier.task, joined=True, outdated=outdated), earlier
        if not tool.offered:
            raise _unknown(name)
        checks.check(definition, arguments)
        if not status.has_worker(self.agent.name):
            message = f"No worker is running the server {self.agent.name}. Try again later."
            raise Conflict("upstream_unavailable", message)

        def describe(draft: TaskDraft) -> None:
            draft.add(f.GatewayCalled(tool=definition["name"], effect=not tool.is_read))
            cases.change(draft, {"title": checks.title(name, arguments)})

        task = equal.task(count)
        created = creation.create(
            task,
            self.actor.id,
            self.agent,
            schemas.encode({"tool": name, "arguments": arguments}, "invalid_input"),
            describe,
            wake=False,
            keyed=True,
            on_behalf_of=self.person,
            # Unless the token names its person, whoever made it is the one known to have had it.
            requesters=(self.issuer,) if self.issuer and not self.person else (),
        )
        if not created:
            return Call(task, joined=True), Progress.of(task)
        notices.announce_call(self.agent.name)
        return Call(task), None


def _unknown(name: str) -> UnknownTool:
    return UnknownTool("unknown_tool", f"Unknown tool: {name[:100]}")


def note_answer(actor: Actor, progress: Progress, answer: f.GatewayAnswer) -> None:
    """Record what the caller is about to be told, unless the chain already implies it."""
    if progress.answers[-1:] == [answer]:
        return
    if answer == "outcome" and not progress.answers:
        is_quick = progress.settled_at <= progress.state.task.created_at + QUICK
        if is_quick or not progress.is_effect:
            return
    answered = f.GatewayAnswered(answer=answer)
    writer.append(writer.FromTables(progress.task), actor.id, lambda draft: draft.add(answered))
