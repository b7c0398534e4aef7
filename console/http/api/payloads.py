"""Gives payloads as plain JSON. A reply names each payload that it leaves out, and says why."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import Field

from counterfoil import UnreadableValue, codec
from ledger.access.actors import Actor
from ledger.viewing import descriptions
from ledger.viewing.timeline import Payload, Payloads

LARGEST_LISTED = 8 * 1024
"""A list leaves out any payload that has more bytes than this."""

Omitted = Annotated[
    dict[str, Literal["withheld", "large", "erased", "damaged"]],
    Field(
        description="The payloads that exist but are not given, by name: `withheld` from this "
        "account, too `large` for a list (fetch the object itself), `erased`, or `damaged`."
    ),
]


def plain(parts: Mapping[str, Payload]) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the values that can be given, and the reason why each other one is omitted."""
    values: dict[str, Any] = {}
    omitted: dict[str, str] = {}
    for name, part in parts.items():
        if part.content is None:
            omitted[name] = part.state
            continue
        try:
            values[name] = codec.plain(part.content)
        except UnreadableValue:
            omitted[name] = "damaged"
    return values, omitted


def fields(payloads: Payloads, task: UUID, **commitments: str | None) -> dict[str, Any]:
    """Return a reply's payload fields: a value or None for each name, and `omitted`."""
    values, omitted = plain({name: payloads.get(task, c) for name, c in commitments.items() if c})
    return dict.fromkeys(commitments) | values | {"omitted": omitted}


def titles(actor: Actor, tasks: Sequence[UUID]) -> dict[UUID, str | None]:
    return {id: case.title for id, case in descriptions.cases_of(actor, tasks).items()}
