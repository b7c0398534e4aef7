"""The API's one format: JSON that is read without rounding a number, and written as ASCII."""

import sys
from collections.abc import Iterable, Mapping
from typing import IO, Any

from pydantic import BaseModel
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer, JSONRenderer
from rest_framework.request import Request
from rest_framework.utils.encoders import JSONEncoder

from console.http.api.inputs import quoted
from counterfoil import UnreadableValue
from counterfoil.codec import parse_json
from ledger.errors import Invalid, Refusal

JSON = "application/json"
UNKNOWN_LENGTH = sys.maxsize
"""The Content-Length that `console.http.server` gives to a body that comes in chunks."""
_CUT_SHORT = "The body was cut short. Send it again."


class TooLarge(Refusal):
    status = 413


class NotJson(Refusal):
    status = 415


class ExactJSONParser(BaseParser):
    """Parses with the SDK's reader, which keeps decimals exact and refuses duplicate keys.

    It does not extend `JSONParser`. DRF feeds that class from `request.body`, which applies
    Django's size limit for forms instead of the view's `max_body_bytes`.
    """

    media_type = JSON

    def parse(
        self,
        stream: IO[Any],
        media_type: str | None = None,
        parser_context: Mapping[str, Any] | None = None,
    ) -> Any:
        assert parser_context
        limit = parser_context["view"].max_body_bytes
        length = int(parser_context["request"].META["CONTENT_LENGTH"])
        promised = 0 if length == UNKNOWN_LENGTH else length
        try:
            content = stream.read(limit + 1) if promised <= limit else b""
        except OSError:
            raise Invalid("invalid_json", _CUT_SHORT) from None
        if max(promised, len(content)) > limit:
            raise TooLarge(
                "too_large",
                f"The body is larger than the limit of {limit >> 20} MiB. "
                "Keep large data elsewhere and pass a reference to it.",
            )
        if len(content) < promised:
            raise Invalid("invalid_json", _CUT_SHORT)
        if not content:
            return {}
        sent = (media_type or "").partition(";")[0].strip().lower()
        if sent != JSON:
            named = quoted(sent) if sent else "missing"
            raise NotJson(
                "unsupported_media_type",
                f"The body must be JSON, but its Content-Type is {named}. "
                f"With curl, add -H 'Content-Type: {JSON}', or use --json in place of -d.",
            )
        try:
            return parse_json(content, limit)
        except UnreadableValue as error:
            raise Invalid("invalid_json", str(error)) from None


class _ModelEncoder(JSONEncoder):
    def default(self, value: Any) -> Any:
        return value.model_dump() if isinstance(value, BaseModel) else super().default(value)


class ModelRenderer(JSONRenderer):
    """DRF's renderer, extended to pydantic models."""

    encoder_class = _ModelEncoder


class JSONOnly(BaseContentNegotiation):
    """Always picks JSON. The parser checks Content-Type, and Accept is ignored (RFC 9110)."""

    def select_parser(self, request: Request, parsers: Iterable[BaseParser]) -> BaseParser:
        return next(iter(parsers))

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type
