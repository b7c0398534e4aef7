"""Checks a remote process's operations. On a worker, the SDK that builds them is our own."""

from typing import Any

from counterfoil import codec
from counterfoil.hosting import MAX_SECONDS, NAME_PATTERN
from counterfoil.protocol import Operation
from ledger import schemas
from ledger.errors import Invalid
from ledger.format import packing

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
_READING: Schema = {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
SHAPES: dict[str, tuple[Schema, Schema]] = {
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
"""The arguments and the options of each."""
ASIDES = (
    *("note", "patched", "case", "lose_sight", "validated.get", "validated.set"),
    *("timer", "clock", "survey"),
)


def check(operation: Operation) -> None:
    name = operation.name
    if name not in SHAPES:
        raise Invalid("unknown_operation", f"The operations are: {', '.join(SHAPES)}.")
    # A guard records the seed of its ids, and the time, as asides.
    if name not in ("now", "uuid") and (name in ASIDES) != ("+" in operation.address):
        message = f"Only {', '.join(ASIDES)} have a + in their addresses, and they must."
        raise Invalid("invalid_field", message)
    check_arguments(operation)
    _check(name, operation.options, SHAPES[name][1])


def check_arguments(operation: Operation) -> None:
    _check(operation.name, operation.arguments, SHAPES[operation.name][0])


def _check(name: str, stored: bytes, shape: Schema) -> None:
    subject = f"Operation {name} cannot take this"
    schemas.check(shape, codec.plain(stored), "invalid_field", subject)
    if "$" in packing.members(stored):
        raise Invalid("invalid_field", f"{subject}: it must be a plain object.")


def only_looks(operation: Operation) -> bool:
    """A timer with no `seconds` only asks whether it has fired."""
    return operation.name == "timer" and codec.plain(operation.options)["seconds"] is None
