"""Turns the SDK's calls and outcomes into request messages, and instructions into work."""

from dataclasses import asdict, fields
from typing import Any
from uuid import UUID

from counterfoil import codec
from counterfoil import protocol as p
from counterfoil._options import Budget, budget_limits
from counterfoil.protocol import messages as m
from counterfoil.protocol import prompts

MAX_TEXT = 20_000

_INSTRUCTIONS: dict[type, type[p.Answer | p.Assignment]] = {
    m.DoReturn: p.Return,
    m.DoRaise: p.Raise,
    m.DoRun: p.Run,
    m.DoPrepare: p.Prepare,
    m.DoVerify: p.Verify,
    m.DoReadBack: p.ReadBack,
}
_VALUE_FIELDS = ("value", "edited", "arguments", "changes", "result")


def unpack(instruction: m.Instruction) -> p.Answer | p.Assignment | None:
    """Return the answer or the work in an instruction. Its fields have the same names."""
    if (kind := _INSTRUCTIONS.get(type(instruction))) is None:
        return None
    given = {field.name: getattr(instruction, field.name) for field in fields(kind)}
    for name, value in given.items():
        if isinstance(value, UUID):
            given[name] = str(value)
        elif name in _VALUE_FIELDS and value:
            given[name] = value.encode()
    return kind(**given)


def call(request: p.Request) -> m.RecordRequest | m.IntentProposal:
    common: dict[str, Any] = {
        "address": request.address,
        "name": request.name,
        "arguments": request.arguments.decode(),
    }
    if from_code := request.from_code:
        if isinstance(request, p.StepCall):  # It has all of the code's words, and needs only a few.
            from_code &= prompts.words(codec.plain(request.arguments))
        common["from_code"] = sorted(from_code)
    if isinstance(request, p.Operation):
        return m.RecordRequest.build(**common, kind="operation", options=request.options.decode())
    retry = m.Retries.build(**asdict(request.retry))
    common |= {"timeout": request.timeout, "retry": retry, "secret": list(request.secret)}
    if isinstance(request, p.StepCall):
        if request.tool_secrets:
            common["tool_secrets"] = [list(pair) for pair in sorted(request.tool_secrets)]
        return m.RecordRequest.build(**common, kind="model" if request.model else "step")
    document, approval = request.document(), None
    behaviour = document["behaviour"]
    if request.declared:
        options = behaviour["approval"] | asdict(request.declared)
        approval = m.OwnApproval.build(**options, needed=request.gate is not None)
    return m.IntentProposal.build(
        **common,
        key=request.key,
        key_lifetime=request.key_lifetime,
        approval=approval,
        idempotent_for=request.idempotent_for,
        settle=request.settle,
        hooks=behaviour["hooks"],
        compensation=behaviour["compensation"],
        rate=request.rate and m.CallRate.build(**asdict(request.rate)),
        note=request.note,
        cause=request.cause,
        undoes=request.undoes,
        site=request.site,
        origin=list(request.origin),
        keyed_tools=None if request.keyed_tools is None else sorted(request.keyed_tools),
        signature=m.Signature.build(arguments=document["arguments"], result=document["result"]),
    )


def error(raised: p.Raised) -> m.CallError:
    return m.CallError.build(
        type=raised.type[:1000],
        message=raised.message,
        traceback=raised.traceback,
        addresses=list(raised.addresses[:1000]),
        retry_after=raised.retry_after,
        permanent=raised.permanent,
    )


def _outcome_fields(report: p.Report | None) -> dict[str, Any]:
    match report:
        case p.Returned():
            return {"result": report.value.decode()}
        case p.Described():
            return {"described": report.description[:MAX_TEXT]}
        case p.Raised():
            return {"error": error(report)}
        case p.NotSent():
            return {"error": error(report.error)}
    return {}


def step_outcome(run: p.Run, report: p.Report, seconds: float) -> m.StepOutcome:
    spent = report.spent if isinstance(report, p.Returned | p.Described) else None
    usage = spent and m.CallUsage.build(
        input_tokens=spent.input_tokens,
        output_tokens=spent.output_tokens,
        cost=None if spent.cost_nanos is None else _money(spent.cost_nanos),
    )
    if usage and spent and spent.model_name:
        usage.model = spent.model_name
    outcome = _outcome_fields(report)
    return m.StepOutcome.build(**outcome, attempt=run.attempt, seconds=seconds, usage=usage)


def attempt_outcome(intent: str, attempt: int, report: p.Report) -> m.AttemptOutcome:
    message = m.AttemptOutcome.build(**_outcome_fields(report), intent=intent, attempt=attempt)
    if isinstance(report, p.Raised) and not report.stopped:
        message.stopped = False
    elif isinstance(report, p.NotSent):
        message.not_executed = m.NotExecutedDetail.build(retryable=report.retryable)
    return message


def hook_outcome(ticket: str, report: p.Report) -> m.HookOutcome:
    message = m.HookOutcome.build(**_outcome_fields(report), ticket=ticket)
    if isinstance(report, p.Prepared):
        message.key, message.summary = report.key, report.summary
        message.arguments = report.arguments.decode()
        message.before = None if report.before is None else report.before.decode()
    elif isinstance(report, p.Verified):
        message.finding = report.finding and report.finding[:MAX_TEXT]
    elif isinstance(report, p.NotSent):
        message.unfit = True
    return message


def readback_answer(ticket: str, report: p.Report) -> m.ReadbackRequest:
    assert isinstance(report, p.ReadbackResult)
    outcome = _outcome_fields(report.detail)
    answer = m.ReadbackAnswer.build(**outcome, ticket=ticket, answer=report.answer)
    return m.ReadbackRequest.build(answer=answer)


def budget(limits: Budget) -> m.CallBudget:
    cost = _money(budget_limits(limits)["cost_nanos"])
    return m.CallBudget.build(**asdict(limits) | {"cost": cost})


def _money(nanos: int) -> str:
    return f"{nanos // 10**9}.{nanos % 10**9:09}"
