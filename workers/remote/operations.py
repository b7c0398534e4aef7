"""Checks the operations that a remote client sends, and answers its surveys.

A worker needs no such check, since there only our own SDK builds operations.
"""

from typing import Any

from counterfoil import codec
from counterfoil.hosting import MAX_SECONDS, NAME_PATTERN
from counterfoil.protocol import Operation, Return
from ledger import schemas
from ledger.errors import Invalid
from ledger.format import facts as f
from ledger.format import packing
from workers.engine.replay import wait_times
from workers.engine.replay.history import History

Schema = dict[str, Any]

_ANY: Schema = {}
_TEXT: Schema = {"type": "string"}
_MAYBE_TEXT: Schema = {"type": ["string", "null"]}
_TEXTS: Schema = {"type": "array", "items": _TEXT}
_OBJECT: Schema = {"type": "object"}
_NAME: Schema = {"type": "string", "pattern": f"^{NAME_PATTERN.pattern}\\Z"}
_ID: Schema = {"type": "string", "pattern": r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\Z"}
_SECONDS: Schema = {"type": "number", "minimum": 0, "maximum": MAX_SECONDS}
_MAYBE_SECONDS: Schema = _SECONDS | {"type": ["number", "null"]}


def _all(**fields: Schema) -> Schema:
    return _some(**fields) | {"required": list(fields)}


def _some(**fields: Schema) -> Schema:
    return {"type": "object", "properties": fields, "additionalProperties": False}


_NONE = _all()
_CASE = _some(key=_TEXT, title=_TEXT, stage=_TEXT, due=_SECONDS, labels=_TEXTS, subjects=_TEXTS)
_ABOUT = _some(source=_TEXT, secret=_TEXTS, names=_TEXTS, again=_TEXTS)
_ASK = _all(
    schema=_OBJECT,
    to=_TEXTS,
    expires=_MAYBE_SECONDS,
    escalate_after=_MAYBE_SECONDS,
    escalate_to=_TEXTS,
    complaint=_MAYBE_TEXT,
)
_WAITING = _some(address=_TEXT, name={"enum": ["wait_for_signal", "join"]}, arguments=_OBJECT)
_SURVEY = _all(
    since={"type": "integer"},
    times={"type": "array", "items": _WAITING | {"required": ["address"]}},
)
_PAIR: Schema = _TEXTS | {"minItems": 2, "maxItems": 2}
_READING: Schema = {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
SCHEMAS: dict[str, tuple[Schema, Schema]] = {
    "sleep": (_NONE, _all(seconds=_SECONDS)),
    "timer": (_NONE, _all(seconds=_MAYBE_SECONDS, ahead_of=_MAYBE_TEXT | {"maxLength": 300})),
    "clock": (_NONE, _all(reading=_READING)),
    "survey": (_NONE, _SURVEY),
    "now": (_NONE, _NONE),
    "random": (_NONE, _NONE),
    "uuid": (_NONE, _NONE),
    "note": (_NONE, _all(text=_TEXT)),
    "patched": (_NONE, _all(marker=_NAME)),
    "case": (_NONE, _CASE),
    "lose_sight": (_NONE, _all(calls=_TEXTS)),
    "validated.get": (_NONE, _NONE),
    "validated.set": (_OBJECT, _ABOUT | {"required": ["source", "secret"]}),
    "wait_for_server": (_all(server=_TEXT, error=_TEXT), _NONE),
    "model_calls": (_NONE, _all(prompts={"type": "boolean"})),
    "conversation.join": (_NONE, _all(conversation=_TEXT)),
    "conversation.leave": (_NONE, _all(conversation=_TEXT)),
    "conversation.get": (_NONE, _NONE),
    "conversation.set": (_all(value=_OBJECT), _all(tool_secrets={"type": "array", "items": _PAIR})),
    "ask": (_all(question=_TEXT), _ASK),
    "wait_for_signal": (_all(name=_NAME), _all(seconds=_MAYBE_SECONDS)),
    "interrupts": (_NONE, _NONE),
    "signal": (_all(task=_ID, name=_NAME, value=_ANY), _NONE),
    "spawn": (_all(agent=_NAME, input=_OBJECT), _NONE),
    "join": (_all(tasks={"type": "array", "items": _ID}), _NONE),
    "publish": (_all(topic=_NAME, message=_OBJECT, key=_MAYBE_TEXT), _NONE),
    "memory.get": (_all(key=_TEXT), _NONE),
    "memory.set": (_all(key=_TEXT, value=_ANY), _NONE),
    "memory.compare_and_set": (_all(key=_TEXT, expected=_ANY, value=_ANY), _NONE),
}
"""The JSON Schemas of each operation's arguments and of its options."""
SIDE_OPERATIONS = (
    *("note", "patched", "case", "lose_sight", "validated.get", "validated.set"),
    *("timer", "clock", "survey", "model_calls", "wait_for_server"),
    *("conversation.join", "conversation.leave", "conversation.get", "conversation.set"),
)
"""These have a + in their addresses, so that making one does not renumber the calls after it."""


def check(operation: Operation) -> None:
    name = operation.name
    if name not in SCHEMAS:
        raise Invalid("unknown_operation", f"The operations are: {', '.join(SCHEMAS)}.")
    # These two may have either kind of address, since framework guards record them with a +.
    if name not in ("now", "uuid") and (name in SIDE_OPERATIONS) != ("+" in operation.address):
        message = f"Only {', '.join(SIDE_OPERATIONS)} have a + in their addresses, and they must."
        raise Invalid("invalid_field", message)
    _check(name, operation.arguments, SCHEMAS[name][0])
    _check(name, operation.options, SCHEMAS[name][1])


def _check(name: str, stored: bytes, shape: Schema) -> None:
    subject = f"Operation {name} cannot take this"
    schemas.check(shape, codec.plain(stored), "invalid_field", subject)
    if "$" in packing.members(stored):
        raise Invalid("invalid_field", f"{subject}: it must be a plain object.")


def survey(history: History, request: Operation) -> Return:
    """Report which calls are answered or sent, and when they were ready. Write nothing.

    With this the SDK can deliver recorded answers in the ledger's order, and judge a deadline,
    before it asks for anything new. A worker reads the same from the history that it holds.
    """
    options, state = codec.plain(request.options), history.current()
    records = {}
    for address, record in history.replay.records.items():
        if record.order > options["since"]:
            facts = record.facts
            is_sent = isinstance(facts, f.IntentCreated) and state.intents[facts.intent].attempts
            answered = history.answer(address) is not None
            records[address] = {"answered": answered, "sent": bool(is_sent)}
    asked = []
    for call in options["times"]:
        name, arguments = call.get("name", ""), codec.encode(call.get("arguments", {}))
        if name:
            _check(name, arguments, SCHEMAS[name][0])
        asked.append(Operation(call["address"], name, arguments, b"{}"))
    found = {"seq": state.task.seq, "records": records, "times": wait_times.times(history, asked)}
    timeouts = any(record.is_timeout for record in history.replay.unmatched.unused.values())
    return Return(codec.encode(found | {"timeouts": timeouts}))
