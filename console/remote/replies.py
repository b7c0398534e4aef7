"""What remote processes are told. `do` says which kind of reply it is."""

from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import Field, RootModel

from console.http.api.outputs import Output
from console.remote.values import Values
from counterfoil import protocol as p
from ledger.format.state import TaskStatus, WaitingFor
from workers.remote import moves


class Standing(Output):
    task: UUID
    status: TaskStatus
    waiting_for: WaitingFor | None
    held: bool
    """Whether this holder has the lease."""
    epoch: int
    """It rises with each claim, by whichever process."""
    unwinding: bool
    """The task is being wound up. Run no more of it, and go to `undo`."""
    readback_due: bool
    detail: str | None
    retry_after: float
    """Seconds to wait before claiming again."""


class Claimed(Standing):
    lease_seconds: float
    heartbeat_seconds: float
    recorded: list[str] | None
    """The addresses of the calls already made. Null unless the code may now run from the top."""
    key: str | None
    input: Any


class DoReturn(Output):
    do: Literal["return"] = "return"
    value: Any
    typed_by_person: bool
    edited: Any
    """The arguments that were sent, if a person changed them."""
    order: int


class DoRaise(Output):
    do: Literal["raise"] = "raise"
    code: str
    message: str
    type: str
    edited: Any
    order: int


class DoRun(Output):
    """Run it once, with these arguments. `key` is for the target, and is a tool call's intent."""

    do: Literal["run"] = "run"
    arguments: Any
    key: UUID
    attempt: int
    within: float
    """If this many seconds have passed since the request was sent, do not start."""


class DoPrepare(Output):
    do: Literal["prepare"] = "prepare"
    ticket: str
    arguments: Any
    changes: Any
    key: UUID


class DoVerify(Output):
    do: Literal["verify", "undo"]
    ticket: str | None
    tool: str
    arguments: Any
    result: Any
    typed_by_person: bool
    key: UUID


class DoReadBack(Output):
    do: Literal["readback"] = "readback"
    ticket: str
    tool: str
    arguments: Any
    key: UUID
    attempt: int


class DoWait(Output):
    do: Literal["wait"] = "wait"
    ticket: str | None
    sent: bool
    """An attempt has been made, so the code must not give up on the call and make another."""


class DoAsk(Output):
    do: Literal["ask"] = "ask"
    after: float


class DoStop(Output):
    do: Literal["stop"] = "stop"
    standing: Standing
    intent: UUID | None
    attempt: int | None
    """An attempt that was granted to this holder, and that still has no outcome."""


_Any = DoReturn | DoRaise | DoRun | DoPrepare | DoVerify | DoReadBack | DoWait | DoAsk | DoStop


class Move(RootModel[Annotated[_Any, Field(discriminator="do")]]):
    pass


def told(move: moves.Move, values: Values) -> Move:
    return Move(_told(move, values))


def _told(move: moves.Move, values: Values) -> _Any:
    def fields(of: Any) -> dict[str, Any]:
        given = {name: getattr(of, name) for name in of.__slots__}
        return {k: values.write(v) if isinstance(v, bytes) else v for k, v in given.items()}

    match move:
        case p.Return():
            return DoReturn(**fields(move))
        case p.Raise():
            return DoRaise(**fields(move))
        case moves.Execute():
            return DoRun(**fields(move.run), within=move.within)
        case moves.Hook(work=p.Prepare()):
            return DoPrepare(**fields(move.work), ticket=move.ticket)
        case moves.Hook(work=p.Verify()):
            return DoVerify(**fields(move.work), do="verify", tool=move.tool, ticket=move.ticket)
        case moves.Hook():
            return DoReadBack(**fields(move.work), tool=move.tool, ticket=move.ticket)
        case moves.Undo():
            return DoVerify(**fields(move.effect), do="undo", tool=move.tool, ticket=None)
        case moves.Wait():
            return DoWait(ticket=move.ticket, sent=move.sent)
        case moves.Ask():
            return DoAsk(after=move.after)
        case moves.Stop():
            intent, attempt = move.unheard or (None, None)
            standing = Standing.model_validate(move.standing)
            return DoStop(standing=standing, intent=intent, attempt=attempt)
