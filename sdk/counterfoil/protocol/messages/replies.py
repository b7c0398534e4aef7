"""What the server answers. A client ignores a field that it does not know."""

from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import ConfigDict, Field, RootModel

from counterfoil.protocol.messages.fields import WireMessage, published_as


def _open_enum(values: str) -> Any:
    """List the values in the schema, but accept others, which a later server may send."""
    return Field(json_schema_extra={"enum": [*values.split()]})


_STATUSES = "queued running waiting paused blocked completed failed cancelled killed"
_WAITS = "reconciliation approval question stop key signal children turn conversation timer"


@published_as("Standing")
class RemoteStatus(WireMessage):
    task: UUID
    status: Annotated[str, _open_enum(_STATUSES)]
    waiting_for: Annotated[str, _open_enum(_WAITS)] | None
    held: bool
    """Whether this holder has the lease."""
    epoch: int
    """It rises with each claim, by whichever process."""
    unwinding: bool
    """The task's effects are being undone. Run no more of its code, and go to `undo`."""
    readback_due: bool
    detail: str | None
    retry_after: float
    """Seconds to wait before claiming again."""


class Claimed(RemoteStatus):
    lease_seconds: float
    heartbeat_seconds: float
    recorded: list[str] | None
    """The addresses of the calls already made. Null unless the code may now run from the top."""
    key: str | None
    input: Any
    traceparent: str | None = None
    """The task's own span, if the server sends traces."""


class DoReturn(WireMessage):
    do: Literal["return"] = "return"
    value: Any
    typed_by_person: bool
    edited: Any
    """The arguments that were sent, if a person changed them."""
    order: int
    """The number of the event that ended the call. Replay parallel calls in this order."""


class DoRaise(WireMessage):
    do: Literal["raise"] = "raise"
    code: str
    """Such as `rejected`, `changes_requested`, `not_executed`, `key_conflict` or `step_failed`."""
    message: str
    type: str
    edited: Any
    order: int


class DoRun(WireMessage):
    """Run it once, with these arguments. `key` is for the target, and is a tool call's intent."""

    do: Literal["run"] = "run"
    arguments: Any
    key: UUID
    attempt: int
    within: float
    """If this many seconds have passed since the request was sent, do not start."""


class DoPrepare(WireMessage):
    do: Literal["prepare"] = "prepare"
    ticket: str
    arguments: Any
    changes: Any
    key: UUID


class DoVerify(WireMessage):
    do: Literal["verify", "undo"]
    ticket: str | None
    tool: str
    arguments: Any
    result: Any
    typed_by_person: bool
    key: UUID


class DoReadBack(WireMessage):
    do: Literal["readback"] = "readback"
    ticket: str
    tool: str
    arguments: Any
    key: UUID
    attempt: int


class DoWait(WireMessage):
    do: Literal["wait"] = "wait"
    ticket: str | None
    """Null if the call waits only for the code to reach the calls that are already recorded."""
    sent: bool
    """An attempt has been made, so the code must not give up on the call and make another."""


class DoAsk(WireMessage):
    do: Literal["ask"] = "ask"
    after: float


class DoStop(WireMessage):
    do: Literal["stop"] = "stop"
    standing: RemoteStatus
    intent: UUID | None
    attempt: int | None
    """An attempt that was granted to this holder, and that still has no outcome."""


Instruction = (
    DoReturn | DoRaise | DoRun | DoPrepare | DoVerify | DoReadBack | DoWait | DoAsk | DoStop
)


@published_as("Move")
class InstructionReply(RootModel[Annotated[Instruction, Field(discriminator="do")]]):
    """What the client must do next. `do` says which kind of instruction it is."""

    model_config = ConfigDict(defer_build=True)
