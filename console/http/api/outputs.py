"""The base of every reply's shape, and the replies that are not plain JSON with status 200."""

import re
from collections.abc import Iterable
from typing import Any, Self

from django.conf import settings
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from pydantic import BaseModel, ConfigDict, ValidationError
from rest_framework.response import Response

from ledger import models
from ledger.format.events import Damaged

_LOOPBACK = re.compile(r"//(127\.0\.0\.1|\[::1\])")
_TASK_TABLES = (models.Task, models.Intent, models.Approval, models.Question)


class Output(BaseModel):
    """Every field is always present. A field's docstring is its description in the schema."""

    model_config = ConfigDict(from_attributes=True, use_attribute_docstrings=True, defer_build=True)

    @classmethod
    def of(cls, row: object, /, **given: Any) -> Self:
        """Build a reply from `given`. Each other field is `row`'s attribute of the same name."""
        columns = {name: getattr(row, name) for name in cls.model_fields if name not in given}
        try:
            return cls(**columns, **given)
        except ValidationError as error:
            # The writer stores only values that fit, so a column that does not fit is damage.
            if isinstance(row, _TASK_TABLES) and error.errors()[0]["loc"][0] in columns:
                task = row.id if isinstance(row, models.Task) else row.task
                raise Damaged(task, None, "table", f"the row of {row.id} cannot be read") from None
            raise


class BulkItemResult(Output):
    """The result for one of the objects that a bulk request named."""

    done: bool
    """In a preview, whether it would be."""
    code: str | None
    """That of the problem which the same request for this one alone would have met."""
    detail: str | None


class PlainText(HttpResponse):
    """A signed note or a proof. It is sent as text, because its exact bytes get verified."""

    MEDIA_TYPE = "text/plain; charset=utf-8"
    RESPONSES = {(200, MEDIA_TYPE): str}

    def __init__(self, text: str) -> None:
        super().__init__(text, self.MEDIA_TYPE, headers={"Cache-Control": "no-store"})


class Download(StreamingHttpResponse):
    """A file to save. A browser never shows it as a page of this site, so it can run no script."""

    MEDIA_TYPE = "application/octet-stream"
    RESPONSES = {(200, MEDIA_TYPE): bytes}

    def __init__(self, name: str, size: int, content: Iterable[bytes]) -> None:
        super().__init__(content, self.MEDIA_TYPE, headers={"Cache-Control": "no-store"})
        self["Content-Disposition"] = f'attachment; filename="counterfoil-{name}"'
        self["Content-Length"] = size


def absolute(request: HttpRequest, path: str) -> str:
    return settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)


def page_link(request: HttpRequest, path: str) -> str:
    """A link for a person. It says localhost, since browsers allow no passkey at an IP address."""
    url = absolute(request, path)
    return url if settings.PUBLIC_URL else _LOOPBACK.sub("//localhost", url, count=1)


def created(request: HttpRequest, body: Output, path: str) -> Response:
    return Response(body, 201, headers={"Location": absolute(request, path)})
