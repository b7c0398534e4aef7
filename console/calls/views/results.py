"""The result that a person types for a call that happened."""

from collections.abc import Iterable

from console.http.pages import shapes
from counterfoil import UnreadableValue, codec
from ledger.errors import Invalid
from ledger.format.state import IntentState
from ledger.models import Definition, Intent

_NOTHING = {"type": "null"}


def shapes_of(intents: Iterable[Intent | IntentState]) -> dict[str, str | None]:
    """By version of the tool, a sketch of what it returns. None if it returns nothing."""
    schemas: dict[str, dict[str, object]] = {intent.version: {} for intent in intents}
    for tool in Definition.objects.filter(version__in=list(schemas)):
        schemas[tool.version] = tool.document["result"]
    return {
        v: None if schema == _NOTHING else shapes.sketch(schema) for v, schema in schemas.items()
    }


def read(shape: str | None, typed: str) -> object:
    if not typed.strip():
        if shape is None:
            return None
        raise Invalid("result_required", "Give the result as JSON, or null if there is none.")
    try:
        return codec.parse_json(typed)
    except UnreadableValue as error:
        raise Invalid("invalid_result", str(error)) from None
