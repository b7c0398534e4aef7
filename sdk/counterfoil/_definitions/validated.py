"""Records what validation made of a value, so that no replay validates it again.

The record has a side address, which moves no call's address. So a history without one, because it
is older than these records or than a validator, still replays: validation then runs as it did.
"""

import contextlib
import hashlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from counterfoil import codec
from counterfoil._errors import UnreadableValue, UnstorableValue
from counterfoil._runtime import calls
from counterfoil._runtime.context import Branch, inside
from counterfoil.protocol import Answer, Operation, Return

VALIDATED_GET, VALIDATED_SET = "validated.get", "validated.set"
_NOTHING = b"{}"


@dataclass
class Slot:
    """The place in the history for one record."""

    branch: Branch
    address: str
    source: str
    found: dict[str, Any] | None = None
    """What is recorded there: `values` by name, and whatever else was said `about` them."""
    is_past: bool = False
    """Nothing is recorded there, though the task has been past this point."""
    follows_another: bool = False
    """A record of another value was skipped to get here."""

    def record(
        self, values: Mapping[str, Any], secret: Collection[str] = (), **about: object
    ) -> None:
        about |= {"source": self.source, "secret": sorted(secret)}
        _operate(
            self.branch, self.address, VALIDATED_SET, codec.encode(values), codec.encode(about)
        )


def look_up(branch: Branch, kind: str, source: str = "") -> Slot:
    """Find the record of `source`, which identifies what was validated. Skip any others.

    A retry may give another answer at the same place, and a deploy may remove a record's classes.
    """
    follows_another = False
    while True:
        address = branch.side_address(kind)
        with contextlib.suppress(UnreadableValue):
            found = codec.decode(_operate(branch, address, VALIDATED_GET))
            if not found:  # The backend says null if the task has gone past, and otherwise false.
                return Slot(branch, address, source, None, found is None, follows_another)
            if found["about"]["source"] == source:
                return Slot(branch, address, source, found)
        follows_another = True


def fingerprint(value: object) -> str:
    """A `source` for a value. It is made from the rendered form, which leaves out any secret."""
    return hashlib.sha256(codec.render(codec.encode(value)).encode()).hexdigest()[:16]


def once(
    branch: Branch, plain: object, validate: Callable[[Slot], dict[str, Any]], repeatable: bool
) -> dict[str, Any]:
    """Validate JSON that a person typed, or reuse the record. The result is under "value".

    `repeatable` says that it has no validators, so that an unchanged value needs no record.
    """
    slot = look_up(branch, "typed", fingerprint(plain))
    if slot.found:
        return dict(slot.found["values"])
    unchanged = codec.encode({"value": plain})
    with inside(None):
        outcome = validate(slot)
    stored = storable(outcome)
    if stored is None or slot.is_past:
        return outcome
    if stored != unchanged or not repeatable:
        slot.record(outcome)
    return dict(codec.decode(stored))


def storable(value: object) -> bytes | None:
    """Encode it, or return None for what only validation can make, such as a library's type."""
    try:
        return codec.encode(value)
    except UnstorableValue:
        return None


def _operate(
    branch: Branch, address: str, name: str, values: bytes = _NOTHING, about: bytes = _NOTHING
) -> bytes:
    def then(answer: Answer) -> bytes:
        if not isinstance(answer, Return):
            branch.execution.scheduler.cannot_read(address, answer.message)
        return answer.value

    request = Operation(address, name, values, about)
    stored: bytes = calls.make(branch, "Validation", request, calls.no_work, then, later=False)
    return stored
