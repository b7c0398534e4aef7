"""Turns a client's messages into the calls and outcomes that the engine takes."""

import json
import re
from dataclasses import replace
from typing import Any

from counterfoil import Rate, Retry, UnreadableValue, codec
from counterfoil import protocol as p
from counterfoil.hosting import origin_mark, to_nanos
from counterfoil.protocol import messages as m
from ledger import schemas
from ledger.access.actors import Actor
from ledger.errors import Invalid
from ledger.format import packing
from workers.names import catalog

MAX_DEFINITION_BYTES = 256 * 1024

_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_SPACE = re.compile(rb"\s")


def value(field: str, given: Any, encoding: m.Encoding) -> bytes:
    """Check a value that came as plain JSON or in the stored form, and return the stored form."""
    if encoding == "json":
        return schemas.encode(given, "invalid_field")
    if not isinstance(given, str):
        raise _wrong(field, "With the stored encoding, a value is JSON inside a string.")
    stored = given.encode(errors="surrogatepass")
    try:
        codec.check_item_count(stored)
        codec.structure(stored)
    except UnreadableValue as problem:
        raise _wrong(field, str(problem)) from None
    if _SPACE.search(_STRING.sub(b"", stored)):
        raise _wrong(field, "The stored form has no spaces outside its strings.")
    return stored


def named_values(field: str, given: Any, encoding: m.Encoding) -> bytes:
    stored = b"{}" if given is None else value(field, given, encoding)
    if not (stored.startswith(b"{") and isinstance(codec.plain(stored), dict)):
        raise _wrong(field, "It must be an object, with each value by name.")
    return stored


def _wrong(field: str, why: str) -> Invalid:
    return Invalid("invalid_field", f"The field '{field}' is wrong. {why}")


def step_or_operation(body: m.RecordRequest) -> p.StepCall | p.Operation:
    arguments = named_values("arguments", body.arguments, body.encoding)
    if body.kind == "operation":
        options = named_values("options", body.options, body.encoding)
        if body.outcome:
            raise Invalid("invalid_field", "The server performs an operation. It has no outcome.")
        return p.Operation(body.address, body.name, arguments, options, frozenset(body.from_code))
    if "+" in body.address:
        raise Invalid("invalid_field", "A step's address has no + in it.")
    return p.StepCall(
        address=body.address,
        name=body.name,
        arguments=arguments,
        timeout=body.timeout,
        retry=Retry(**body.retry.model_dump()),
        model=body.kind == "model",
        secret=frozenset(body.secret),
        tool_secrets=frozenset((tool, argument) for tool, argument in body.tool_secrets),
        from_code=frozenset(body.from_code),
    )


def tool_call(actor: Actor, body: m.IntentProposal) -> p.ToolCall:
    """This also records the tool's definition, if it is new, since the call needs its version."""
    approval = body.approval
    declared = p.ApprovalGate(approval.quorum, approval.expires) if approval else None
    return p.ToolCall(
        address=body.address,
        name=body.name,
        arguments=named_values("arguments", body.arguments, body.encoding),
        timeout=body.timeout,
        retry=Retry(**body.retry.model_dump()),
        secret=frozenset(body.secret),
        settle=body.settle,
        idempotent_for=body.idempotent_for,
        key=body.key,
        key_lifetime=body.key_lifetime,
        gate=declared if approval and approval.needed else None,
        declared=declared,
        hooks=frozenset([*body.hooks, "compensate"] if body.compensation else body.hooks),
        note=body.note,
        cause=body.cause,
        rate=Rate(body.rate.calls, body.rate.per) if body.rate else None,
        undoes=str(body.undoes) if body.undoes else None,
        site=body.site,
        from_code=frozenset(body.from_code),
        # A client that sends no hash of its tool's code is identified by its account.
        origin=tuple(body.origin) or (origin_mark("account", actor.id),),
        keyed_tools=None if body.keyed_tools is None else frozenset(body.keyed_tools),
        version=_tool_version(actor, body),
    )


def _tool_version(actor: Actor, body: m.IntentProposal) -> str:
    """The server computes the version, so that no client can claim the version of another tool."""
    document = {
        "kind": "tool",
        "name": body.name,
        "secret": sorted(set(body.secret)),
        **body.signature.model_dump(),
        "behaviour": {
            "timeout": body.timeout,
            "settle": body.settle,
            "attempts": body.retry.attempts,
            "idempotent_for": body.idempotent_for,
            "keyed": body.key is not None,
            "approval": body.approval and body.approval.model_dump(include={"quorum", "always"}),
            "rate": body.rate and body.rate.model_dump(),
            "hooks": sorted(set(body.hooks)),
            "compensation": body.compensation,
        },
    }
    text = json.dumps(document, default=float)  # Numbers in the schemas were parsed as decimals.
    if len(text) > MAX_DEFINITION_BYTES:
        raise Invalid("invalid_schema", "A tool's schemas may take 256 KiB. Simplify them.")
    return catalog.introduce_for(actor, json.loads(text), _check_schemas)


def _check_schemas(document: dict[str, Any]) -> None:
    for part in ("arguments", "result"):
        schemas.check_schema(document[part], f"The schema of the tool's {part}")


def raised(error: m.CallError) -> p.Raised:
    return p.Raised(**error.model_dump(exclude={"addresses"}), addresses=tuple(error.addresses))


def _outcome(body: m.OutcomeFields, encoding: m.Encoding) -> p.Returned | p.Described | p.Raised:
    given = ["result" in body.model_fields_set, body.described is not None, body.error is not None]
    if sum(given) != 1:
        raise Invalid("invalid_field", "Give exactly one of result, described and error.")
    if body.error:
        return raised(body.error)
    if body.described is not None:
        return p.Described(body.described)
    return p.Returned(value("result", body.result, encoding))


def step_outcome(body: m.StepOutcome, encoding: m.Encoding) -> p.Outcome:
    outcome, usage = _outcome(body, encoding), body.usage
    if usage is None or isinstance(outcome, p.Raised):
        return outcome
    cost = None if usage.cost is None else to_nanos("cost", usage.cost)
    spent = p.TokenUsage(usage.input_tokens, usage.output_tokens, cost, usage.model)
    return replace(outcome, spent=spent)


def attempt_outcome(body: m.AttemptOutcome) -> p.Outcome:
    outcome = _outcome(body, body.encoding)
    if not body.stopped:
        if body.not_executed or not isinstance(outcome, p.Raised):
            message = "With stopped false, give an error and leave out not_executed."
            raise Invalid("invalid_field", message)
        return replace(outcome, stopped=False)
    if body.not_executed is None:
        return outcome
    if not isinstance(outcome, p.Raised):
        raise Invalid("invalid_field", "With not_executed, give the error that says why.")
    return p.NotSent(outcome, body.not_executed.retryable)


def hook_report(body: m.IntentProposal, work: p.Prepare | p.Verify) -> p.Report:
    hook = body.hook
    assert hook
    if hook.error:
        return p.NotSent(raised(hook.error), retryable=False) if hook.unfit else raised(hook.error)
    if isinstance(work, p.Verify):
        return p.Verified(hook.finding)
    if work.changes and body.key and not hook.key:
        raise Invalid("invalid_field", "Give hook.key: the changed arguments' business key.")
    arguments = work.arguments
    if work.changes and hook.arguments is not None:
        arguments = named_values("arguments", hook.arguments, body.encoding)
    elif work.changes:
        arguments = packing.joined(packing.members(arguments) | packing.members(work.changes))
    before = None if hook.before is None else value("before", hook.before, body.encoding)
    return p.Prepared(arguments, hook.key or body.key, before, hook.summary)


def readback_result(body: m.ReadbackAnswer, encoding: m.Encoding) -> p.ReadbackResult:
    if body.answer != "found":
        return p.ReadbackResult(body.answer, raised(body.error) if body.error else None)
    if body.error:
        raise Invalid("invalid_field", "What was found has a result, and no error.")
    return p.ReadbackResult("found", _outcome(body, encoding))
