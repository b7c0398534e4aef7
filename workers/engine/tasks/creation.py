"""Creates tasks, whoever asks: a person, a schedule, a parent, a publisher or a fork."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from approvals.stops import restores
from ledger import schemas
from ledger.errors import Invalid
from ledger.format import facts as f
from ledger.format.system_state import SystemState
from ledger.models import Agent, Definition
from ledger.store import authorised, writer
from ledger.store.draft import TaskDraft
from ledger.store.queries.catalog import agent_definition

FORMAT = 2
"""The version of the stored format that new tasks begin under."""


def definition(
    agent: str,
    is_known: Callable[[str], bool] = lambda name: True,
    system: SystemState | None = None,
) -> Definition:
    if agent.isprintable() and is_known(agent) and (found := agent_definition(agent)):
        return authorised.agent(agent, found, system)
    published = Agent.objects.exclude(definition=None).values_list("name", flat=True)
    known = sorted(filter(is_known, published))
    raise Invalid(
        "unknown_agent",
        f"No worker has published an agent named {agent[:100]!r}. Start a worker that "
        f"has it, or use one of: {', '.join(known) or '(none yet)'}.",
    )


def check_input(agent: Definition, input: object) -> None:
    subject = f"Agent {agent.name} cannot take this input"
    declared = agent.document
    if (
        "gateway" in declared
    ):  # A task that was started another way would skip its rule for repeats.
        raise Invalid("invalid_input", f"{agent.name} is an MCP server. Use /mcp/{agent.name}.")
    schemas.check(declared["arguments"], input, "invalid_input", subject, declared["secret"])


def create(
    task: UUID,
    actor: str,
    agent: Definition,
    input: bytes,
    then: Callable[[TaskDraft], object] = lambda draft: None,
    *,
    wake: bool = True,
    **facts: Any,
) -> bool:
    """Returns False if the task exists. `then` may add events to the commit that creates it."""
    declared = agent.document
    defaults = {"state_version": declared["state_version"], "budget": declared["budget"]}
    defaults["format"] = FORMAT
    defaults["remote"] = declared.get("remote", False)
    created = f.TaskCreated(version=agent.version, **(defaults | facts))

    def begin(draft: TaskDraft) -> None:
        draft.add(created, input=draft.hide(input, declared["secret"]))
        then(draft)

    restores.detect_once(actor)
    return writer.create(task, actor, agent.name, begin, wake=wake)
