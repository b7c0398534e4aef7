"""Publishes a runner's definitions. They come over HTTP, so unlike a worker's they are checked."""

import json
from typing import Annotated, Any, Literal

from django.db import transaction
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from counterfoil.hosting import version_of
from counterfoil.protocol import messages as m
from counterfoil.protocol import runners as r
from ledger import schemas
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Forbidden, Invalid, StartupError
from ledger.models import Agent, Definition, Task
from ledger.store import writer
from workers.names import catalog, owners
from workers.remote import runner_identity, runners
from workers.remote.decoding import MAX_DEFINITION_BYTES

_Limit = Annotated[int, Field(ge=0, lt=2**63)]


class _Shape(BaseModel):
    """What the server reads of a definition. A later SDK may say more."""

    model_config = ConfigDict(strict=True, extra="ignore", defer_build=True)


class _Budget(_Shape):
    model_config = ConfigDict(extra="forbid")

    calls: _Limit
    tokens: _Limit
    cost_nanos: _Limit
    running_ms: _Limit
    repeats: _Limit


class _Approval(_Shape):
    quorum: m.Count
    always: bool


class _Behaviour(_Shape):
    timeout: m.PositiveSeconds
    settle: m.Seconds
    attempts: m.Count
    idempotent_for: m.PositiveSeconds | None
    keyed: bool
    approval: _Approval | None
    rate: m.CallRate | None
    hooks: list[str]
    compensation: m.Name | None


class _Document(_Shape):
    name: m.Name
    secret: list[str]
    arguments: dict[str, Any]
    result: dict[str, Any]


class _AgentDocument(_Document):
    kind: Literal["agent"]
    state_version: r.StateVersion
    budget: _Budget
    concurrency: Annotated[int, Field(ge=1, lt=2**31)] | None
    topics: list[m.Name]
    remote: Literal[False] = False


class _ToolDocument(_Document):
    kind: Literal["tool"]
    behaviour: _Behaviour


_DOCUMENT: TypeAdapter[_Document] = TypeAdapter(
    Annotated[_AgentDocument | _ToolDocument, Field(discriminator="kind")],
    config=ConfigDict(defer_build=True),
)


class _Declared:
    """One checked definition, in the form that the catalog takes."""

    def __init__(self, given: r.RunnerDefinition) -> None:
        if len(given.document) > MAX_DEFINITION_BYTES:
            message = f"A definition in {given.module} has schemas of over 256 KiB. Simplify them."
            raise Invalid("invalid_schema", message)
        try:
            self.shape = _DOCUMENT.validate_json(given.document)
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"])) or "its text"
            message = f"A definition in {given.module} is wrong at {where}: {fault['msg']}."
            raise Invalid("invalid_field", message) from None
        self._document: dict[str, Any] = json.loads(given.document)
        self.version, self.__module__ = version_of(self._document), given.module
        self.origin = tuple(given.origin)

    def document(self) -> dict[str, Any]:
        return self._document


def publish(actor: Actor, body: r.RunnerPublication) -> r.Acknowledged:
    runners.require_service(actor)
    declared = [_Declared(given) for given in body.definitions]
    versions = [each.version for each in declared]
    stored = set(Definition.objects.filter(version__in=versions).values_list("version", flat=True))
    agents: dict[str, _Declared] = {}
    tools: dict[str, _Declared] = {}
    for each in declared:
        name = each.shape.name
        for part in ("arguments", "result") if each.version not in stored else ():
            schemas.check_schema(each.document()[part], f"The schema of the {part} of {name}")
        if isinstance(each.shape, _AgentDocument):
            _require_role(actor, each.shape)
            each.origin += (runner_identity.account_mark(actor),)
        (agents if isinstance(each.shape, _AgentDocument) else tools)[name] = each

    if body.process is None:
        for each in declared:
            catalog.introduce(actor.id, each.document())
        return r.Acknowledged()
    if not agents:
        raise Invalid("invalid_field", "A runner must publish at least one agent.")
    with transaction.atomic():
        writer.lock_system_chain()
        _refuse_names_in_use(actor, list(agents))
        process = runners.process_row(actor, body.runner, body.process)
        try:
            catalog.publish(process, agents, tools, actor=actor.id)
        except StartupError as error:
            raise Conflict("name_taken", str(error)) from None
    return r.Acknowledged()


def _require_role(actor: Actor, agent: _AgentDocument) -> None:
    actor.require(May.REPORT, agent.name)
    if agent.topics and not actor.may(May.REPORT):
        raise Forbidden(
            "forbidden",
            f"Agent {agent.name} subscribes to a topic, and so would read other agents' messages. "
            "Ask an admin for the service role on every agent.",
        )


def _refuse_names_in_use(actor: Actor, names: list[str]) -> None:
    """An agent may be in use with no recorded owner: by release 0.1's workers, or remote tasks."""
    known = owners.current()
    unowned = set(names) - known.of_agents.keys() - known.released.keys()
    for row in Agent.objects.filter(name__in=unowned).select_related("definition"):
        if row.definition is None:
            continue
        whose = "a worker"
        if row.definition.document.get("remote"):
            if Task.objects.filter(agent=row.name, remote=True, starter=actor.id).exists():
                continue
            whose = "another account's remote tasks"
        raise Conflict(
            "name_taken",
            f"Agent {row.name} belongs to {whose}. Give yours another name=. To move it here, "
            f"an admin can run `counterfoil name release {row.name}`.",
        )
