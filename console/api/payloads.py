"""Payloads as plain JSON, for those who may read them. One that is left out says why."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal
from uuid import UUID

from django.db.models import Case, When
from django.db.models.functions import Length
from pydantic import Field

from counterfoil import _codec
from counterfoil._errors import UnreadableValue
from ledger import keyfile, models
from ledger.access import Actor
from ledger.pure.keys import OVERHEAD_BYTES
from ledger.timeline import Part

LARGEST_LISTED = 8 * 1024

Omitted = Annotated[
    dict[str, Literal["withheld", "large", "damaged"]],
    Field(
        description="The payloads that exist but are not given, by name: `withheld` from this "
        "account, too `large` for a list (fetch the object itself), or `damaged` in the ledger."
    ),
]


def plain(parts: Mapping[str, Part]) -> tuple[dict[str, Any], dict[str, str]]:
    """The values that can be given, and why each of the others cannot."""
    values: dict[str, Any] = {}
    omitted: dict[str, str] = {}
    for name, part in parts.items():
        if part.content is None:
            omitted[name] = part.state
            continue
        try:
            values[name] = _codec.plain(part.content)
        except UnreadableValue:
            omitted[name] = "damaged"
    return values, omitted


class Payloads:
    """Parts of any number of tasks, each named by task and commitment, read in two queries."""

    def __init__(
        self,
        actor: Actor,
        wanted: Iterable[tuple[UUID, str | None]],
        largest: int = _codec.MAX_BYTES,
    ) -> None:
        keys = {(task, commitment) for task, commitment in wanted if commitment}
        tasks = models.Task.objects.filter(id__in={task for task, _ in keys})
        readable = {task.id for task in tasks if actor.may_read(task)}
        self._parts = {
            (task, commitment): Part(commitment, "damaged" if task in readable else "withheld")
            for task, commitment in keys
        }
        self._load([key for key in keys if key[0] in readable], largest)

    def _load(self, keys: list[tuple[UUID, str]], largest: int) -> None:
        rows = (
            models.Part.objects.filter(pk__in=keys)
            .annotate(size=Length("ciphertext") - OVERHEAD_BYTES)
            .annotate(small=Case(When(size__lte=largest, then="ciphertext")))
        )
        for task, commitment, key, small in rows.values_list("chain", "commitment", "key", "small"):
            if small is None:
                self._parts[task, commitment] = Part(commitment, "large")
            elif content := keyfile.keys().decrypt(task, commitment, key, small):
                self._parts[task, commitment] = Part(commitment, "shown", len(content), content)

    def fields(self, task: UUID, **commitments: str | None) -> dict[str, Any]:
        """A value or None for each name, and `omitted`."""
        values, omitted = plain({n: self._parts[task, c] for n, c in commitments.items() if c})
        return dict.fromkeys(commitments) | values | {"omitted": omitted}
