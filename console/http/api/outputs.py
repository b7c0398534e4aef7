"""The base of every reply's shape, and the replies that are not plain JSON with status 200."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from django.conf import settings
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from pydantic import BaseModel, ConfigDict, ValidationError
from rest_framework.renderers import JSONRenderer
from rest_framework.response import Response

from ledger import models
from ledger.format.events import Damaged

JSON = "application/json"
M = TypeVar("M", bound=BaseModel)


class Output(BaseModel):
    """Every field is always present. A field's docstring is its description in the schema."""

    model_config = ConfigDict(from_attributes=True, use_attribute_docstrings=True, defer_build=True)

    @classmethod
    def of(
        cls, row: models.Task | models.Intent | models.Approval | models.Question, /, **given: Any
    ) -> Self:
        """Build a reply from `given`, and take each other field from the row's column of that name.

        A column that does not fit its field was changed outside the writer, which is damage.
        """
        columns = {name: getattr(row, name) for name in cls.model_fields if name not in given}
        try:
            return cls(**columns, **given)
        except ValidationError as error:
            if error.errors()[0]["loc"][0] in given:
                raise
            task = row.id if isinstance(row, models.Task) else row.task
            raise Damaged(task, None, "table", f"the row of {row.id} cannot be read") from None


def component(name: str) -> Callable[[type[M]], type[M]]:
    """Publish a model under another name in the OpenAPI document, where names never change."""

    def rename(model: type[M]) -> type[M]:
        model.__name__ = model.__qualname__ = name
        return model

    return rename


class BulkResult(Output):
    """The result for one of the objects that a bulk request named."""

    done: bool
    """In a preview, whether it would be."""
    code: str | None
    """That of the problem which the same request for this one alone would have met."""
    detail: str | None


@dataclass(frozen=True)
class Created(Generic[M]):
    """A 201. `location` is the new object's absolute URL."""

    body: M
    location: str


class Text(HttpResponse):
    """A signed note or a proof. It is sent as text, because its exact bytes get verified."""

    MEDIA_TYPE = "text/plain; charset=utf-8"

    def __init__(self, text: str) -> None:
        super().__init__(text, self.MEDIA_TYPE, headers={"Cache-Control": "no-store"})


class Download(StreamingHttpResponse):
    """A file to save, which a browser never shows as a page of this site."""

    MEDIA_TYPE = "application/octet-stream"

    def __init__(self, name: str, size: int, content: Iterable[bytes]) -> None:
        super().__init__(content, self.MEDIA_TYPE, headers={"Cache-Control": "no-store"})
        self["Content-Disposition"] = f'attachment; filename="counterfoil-{name}"'
        self["Content-Length"] = size


def respond(body: BaseModel, status: int = 200, media_type: str = JSON) -> HttpResponse:
    content = JSONRenderer().render(body.model_dump())
    return HttpResponse(content, media_type, status, headers={"Cache-Control": "no-store"})


def absolute(request: HttpRequest, path: str) -> str:
    return settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)


def created(request: HttpRequest, body: Output, path: str) -> Response:
    return Response(body, 201, headers={"Location": absolute(request, path)})
