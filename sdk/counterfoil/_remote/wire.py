"""The protocol's objects as the JSON that the server takes, and back."""

from dataclasses import asdict
from typing import Any, TypeVar

from counterfoil import protocol as p
from counterfoil._options import Budget, budget_limits
from counterfoil._remote.connection import Json

T = TypeVar("T")

_MOVES: dict[str, Any] = {
    "return": p.Return,
    "raise": p.Raise,
    "run": p.Run,
    "prepare": p.Prepare,
    "verify": p.Verify,
    "undo": p.Verify,
    "readback": p.ReadBack,
}
_VALUES = ("value", "edited", "arguments", "changes", "result")


def move(reply: Json) -> Any:
    """The answer or the work that a reply holds, if it holds either."""
    if (kind := _MOVES.get(reply["do"])) is None:
        return None
    given = {name: reply[name] for name in kind.__slots__}
    return kind(**{k: v.encode() if k in _VALUES and v else v for k, v in given.items()})


def call(request: p.Request) -> tuple[str, Json]:
    """The route that takes it, and the body."""
    body = {"address": request.address, "name": request.name, "arguments": _text(request.arguments)}
    if isinstance(request, p.Operation):
        return "record", {**body, "kind": "operation", "options": _text(request.options)}
    how = {"timeout": request.timeout, "retry": asdict(request.retry), "secret": [*request.secret]}
    if isinstance(request, p.StepCall):
        how |= {"tool_secrets": sorted(request.tool_secrets)} if request.tool_secrets else {}
        return "record", {**body, **how, "kind": "model" if request.model else "step"}
    declared, document = request.declared, request.document()
    behaviour = document["behaviour"]
    return "intent", {
        **body,
        **how,
        "key": request.key,
        "key_lifetime": request.key_lifetime,
        "approval": declared
        and {**behaviour["approval"], **asdict(declared), "needed": request.gate is not None},
        "idempotent_for": request.idempotent_for,
        "settle": request.settle,
        "hooks": behaviour["hooks"],
        "compensation": behaviour["compensation"],
        "rate": request.rate and asdict(request.rate),
        "note": request.note,
        "cause": request.cause,
        "undoes": request.undoes,
        "site": request.site,
        "origin": list(request.origin),
        "keyed_tools": request.keyed_tools and sorted(request.keyed_tools),
        "signature": {"arguments": document["arguments"], "result": document["result"]},
    }


def outcome(outcome: p.Report | None) -> Json:
    match outcome:
        case p.Returned():
            return {"result": _text(outcome.value)}
        case p.Described():
            return {"described": outcome.description[:20_000]}
        case p.Raised():
            words = {"type": outcome.type[:1000], "message": outcome.message}
            trace = {"traceback": outcome.traceback, "addresses": outcome.addresses[:1000]}
            again = {"retry_after": outcome.retry_after, "permanent": outcome.permanent}
            return {"error": words | trace | again}
    return {}


def step(run: p.Run, report: p.Report, took: float) -> Json:
    spent = report.spent if isinstance(report, p.Returned | p.Described) else None
    usage = spent and {
        "input_tokens": spent.input_tokens,
        "output_tokens": spent.output_tokens,
        "cost": None if spent.cost_nanos is None else _money(spent.cost_nanos),
    }
    return {"outcome": outcome(report) | {"attempt": run.attempt, "seconds": took, "usage": usage}}


def budget(limits: Budget) -> Json:
    counts = {"calls": limits.calls, "tokens": limits.tokens, "repeats": limits.repeats}
    return counts | {"cost": _money(budget_limits(limits)["cost_nanos"]), "running": limits.running}


def attempt(intent: str, number: int, report: p.Report) -> Json:
    named = {"intent": intent, "attempt": number}
    if isinstance(report, p.Raised) and not report.stopped:
        return named | outcome(report) | {"stopped": False}
    if not isinstance(report, p.NotSent):
        return named | outcome(report)
    refused = {"retryable": report.retryable}
    return named | outcome(report.error) | {"not_executed": refused}


def hook(ticket: str, report: p.Report) -> Json:
    said: Json
    match report:
        case p.Prepared():
            said = {"key": report.key, "summary": report.summary}
            said |= {"arguments": _text(report.arguments), "before": _text(report.before)}
        case p.Verified():
            said = {"finding": report.finding and report.finding[:20_000]}
        case p.NotSent():
            said = outcome(report.error) | {"unfit": True}
        case _:
            said = outcome(report)
    return {"hook": said | {"ticket": ticket}}


def reading(ticket: str, report: p.Report) -> Json:
    assert isinstance(report, p.ReadbackResult)
    return {"answer": outcome(report.detail) | {"ticket": ticket, "answer": report.answer}}


def _text(stored: bytes | None) -> str | None:
    return None if stored is None else stored.decode()


def _money(nanos: int) -> str:
    return f"{nanos // 10**9}.{nanos % 10**9:09}"
