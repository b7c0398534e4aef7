"""The messages that a runner adds to the remote protocol. The rules of `messages` hold here too.

A runner's supervisor sends `join`, `publish`, and from then on `beat` and `poll`. It sends `lost`
when a child dies. A child sends `take` to get a task or a readback, and runs it with the requests
of a remote task.
"""

from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import Field

from counterfoil.protocol.messages import (
    Address,
    CallAddress,
    DoReadBack,
    HolderRequest,
    Id,
    Name,
    RemoteStatus,
    RequestMessage,
    Text,
    WireMessage,
)

MAX_DEFINITIONS = 5000

Label = Annotated[str, Field(max_length=255, pattern=r"^[^\x00-\x1f]*$")]
Version = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
StateVersion = Annotated[int, Field(ge=1, lt=2**31)]
OriginMark = Annotated[str, Field(pattern=r"^(code|source|place):[0-9a-f]{16}$")]


# Requests of the supervisor


class RunnerRequest(RequestMessage):
    runner: Id
    """A random UUID, made up anew each time that the runner starts, and kept secret."""


class RunnerProcess(RequestMessage):
    """What the Agents page shows of a runner."""

    host: Label
    pid: int = Field(ge=0, lt=2**31)
    release: Label
    capacity: int = Field(ge=1, le=100_000)
    agents: dict[Name, Version] = Field({}, max_length=MAX_DEFINITIONS)
    """The version of each agent."""
    tools: dict[Name, Label] = Field({}, max_length=MAX_DEFINITIONS)
    """The module of each tool."""


class RunnerDefinition(RequestMessage):
    document: str
    """The agent's or tool's schemas and options, as JSON inside a string."""
    module: Label
    origin: list[OriginMark] = Field([], max_length=3)


class RunnerPublication(RunnerRequest):
    definitions: list[RunnerDefinition] = Field(min_length=1, max_length=MAX_DEFINITIONS)
    process: RunnerProcess | None = None
    """Without it the definitions are only stored, as other versions of those already published."""


class HeldLease(RequestMessage):
    task: Id
    holder: Id


class RunnerBeat(RunnerRequest):
    held: list[HeldLease] = Field([], max_length=10_000)
    """The leases to renew."""
    process: RunnerProcess | None = None
    """Left out while no child can take work, so that the runner shows as silent."""


class RunnerPoll(RunnerRequest):
    agents: dict[Name, StateVersion] = Field(max_length=MAX_DEFINITIONS)
    """The newest state version that the code of each agent can read."""
    running: list[Id] = Field([], max_length=10_000)


class RunnerLoss(RunnerRequest):
    holder: Id
    task: Id | None = None
    """Left out if the child died before it learnt what it had taken."""
    readback: Id | None = None
    """The intent, if the child was running its readback."""
    cause: Literal["worker_died", "worker_failed", "shutdown", "timeout", "killed"]
    stopped: bool = False
    """The child and everything that it started are known to have ended."""
    step: CallAddress | None = None
    """The step or hook that passed its timeout."""


# Requests of a child


class ServedAgent(RequestMessage):
    name: Name
    version: Version
    state_version: StateVersion
    code: str | None = Field(None, pattern=r"^[0-9a-f]{7,64}$")


class TakeRequest(HolderRequest):
    agents: list[ServedAgent] = Field(max_length=MAX_DEFINITIONS)
    """Of those that have work and equally many tasks running, the first is chosen."""


class ContinueRequest(HolderRequest):
    state: Any = None
    state_version: StateVersion = 1
    secret: list[str] = Field([], max_length=100)


class BlockRequest(HolderRequest):
    address: Address
    why: Text


# Replies


class RunnerSettings(WireMessage):
    id: str
    """The runner's name in the ledger."""
    lease_seconds: float
    heartbeat_seconds: float
    hash_seed: str
    """The PYTHONHASHSEED of every process that runs this installation's agents."""


class RunnerOrders(WireMessage):
    agents: list[str]
    """Those of the runner's agents that its account may still serve."""
    has_work: bool
    killed: list[UUID]


class TakenTask(WireMessage):
    standing: RemoteStatus
    agent: str
    recorded: list[str]
    """The addresses of the calls already made in this continuation."""
    state: Any
    state_version: int
    continuation: int


class TakenReadback(WireMessage):
    task: UUID
    timeout: float
    instruction: DoReadBack


class Taken(WireMessage):
    """A task or a readback. With neither, there is nothing to do."""

    task: TakenTask | None = None
    readback: TakenReadback | None = None
    traceparent: str | None = None
    """The task's own span, if the server sends traces."""
    unpublished: list[str] = []
    """Agents whose versions the server lacks, as after a restore. Publish those again."""


class Acknowledged(WireMessage):
    done: bool = True
