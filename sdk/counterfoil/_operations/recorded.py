"""Time, random values, notes and patches. Each is recorded, so that a replay sees the same."""

from datetime import datetime
from random import Random
from typing import Any
from uuid import UUID

from counterfoil import _options, codec
from counterfoil._definitions.base import checked_name
from counterfoil._errors import DefinitionError
from counterfoil._options import Duration
from counterfoil._runtime import calls
from counterfoil._runtime.context import current_branch


def sleep(duration: Duration) -> Any:
    """Wait on a durable timer, which holds no process. In async code, await it."""
    seconds = _options.seconds("cf.sleep()", duration, allow_zero=True)
    return calls.operate("sleep", {}, {"seconds": seconds}, waits=True)


def now() -> datetime:
    """The database's time, in UTC."""
    moment: datetime = calls.operate("now", {})
    return moment


def random() -> Random:
    """A generator with a recorded seed: `cf.random().choice(items)`. Not for secrets."""
    return Random(calls.operate("random", {}))


def uuid() -> UUID:
    fresh: UUID = calls.operate("uuid", {})
    return fresh


def note(text: str) -> None:
    """Record a plan or a reason. Approvers see it beside the next tool call, marked unverified."""
    if not isinstance(text, str):
        raise DefinitionError(f"cf.note() takes text, not {codec.describe(text)}.")
    current_branch("cf.note").note = calls.operate("note", {}, {"text": text}, side="note")


def patched(marker: str) -> bool:
    """Return True, unless the task passed this point under older code that lacked the marker."""
    patches = current_branch("cf.patched").execution.patches
    if checked_name(marker, "a patch") not in patches:
        patches[marker] = calls.operate("patched", {}, {"marker": marker}, side=f"patch.{marker}")
    return patches[marker]
