"""The base of every API view, and the router that gives it its URLs.

    def pause(self, request: Request, id: UUID, body: Reason) -> Response:

A handler may take the arguments `query`, `headers` and `body`. The annotation of each is a pydantic
model, which validates that part of the request and describes it in the OpenAPI document.

The handler calls one action with `self.actor`, and returns a `Response` that holds an `Output`. It
refuses by raising. It leaves permission to the action, so that pages, routes and commands cannot
disagree about it. `settings.py` names the classes that DRF runs around it.
"""

from collections.abc import Sequence
from typing import Any, TypeVar, cast

from django.db.models import Model, QuerySet
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter
from rest_framework.viewsets import GenericViewSet

from console.http.api import inputs
from counterfoil.codec import MAX_BYTES
from ledger.access.actors import Actor
from ledger.access.tokens import Bearer

M = TypeVar("M", bound=Model)


class ApiViewSet(GenericViewSet[Any]):
    http_method_names = ["get", "post", "put", "patch", "delete", "head"]
    lookup_field = "id"

    max_body_bytes = MAX_BYTES
    ordering: Sequence[str] = ("-created_at", "-id")
    """The order of a paginated list. No two rows may tie on all of its columns."""
    query: Any
    """This request's query parameters, for the paginator."""

    @property
    def actor(self) -> Actor:
        return cast(Actor, self.request.auth)

    @property
    def bearer(self) -> Bearer:
        return cast(Bearer, self.request.user)

    @property
    def input_models(self) -> dict[str, Any]:
        """The annotations of this request's handler, by argument name."""
        return cast(dict[str, Any], getattr(self, self.action).__annotations__)

    def perform_authentication(self, request: Request) -> None:
        """Throttle first. DRF does it last, when checking the token has already cost a query."""
        super().check_throttles(request)
        super().perform_authentication(request)

    def check_throttles(self, request: Request) -> None:
        """Do nothing, because `perform_authentication` has checked them."""

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if request.method not in self.allowed_methods:
            return  # DRF is about to answer 405.
        # DRF passes `self.kwargs` to the handler.
        if "id" in kwargs:
            # Django's `uuid` converter would answer a malformed id with "no such route", and
            # would refuse capital letters.
            self.kwargs["id"] = inputs.read_id(kwargs["id"])
        models = self.input_models
        self.query = inputs.read_query(request, models.get("query", inputs.Parameters))
        if "query" in models:
            self.kwargs["query"] = self.query
        if "headers" in models:
            self.kwargs["headers"] = inputs.read_headers(request, models["headers"])
        if "body" in models:
            self.kwargs["body"] = inputs.read_body(request, models["body"])

    def paginate_queryset(self, queryset: QuerySet[M]) -> list[M]:  # type: ignore[override]
        """Narrow DRF's return type: pagination is never off, so the result is never None."""
        return super().paginate_queryset(queryset) or []

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        """Render here, so that a failure to render is answered with a problem and not a page."""
        response = super().finalize_response(request, response, *args, **kwargs)
        try:
            return response.render() if isinstance(response, Response) else response
        except Exception as error:
            return self.handle_exception(error)


class ApiRouter(SimpleRouter):
    """Makes paths with no trailing slash, in which a name may contain a dot."""

    def __init__(self) -> None:
        super().__init__(trailing_slash=False, use_regex_path=False)

    def get_default_basename(self, viewset: type) -> str:
        return viewset.__name__.removesuffix("ViewSet").lower()
