"""The base of every API view, and the router that gives it its URLs.

A handler reads its input, calls one action with `self.actor`, and returns a `Response` that holds
an `Output`. It refuses by raising. It leaves permission to the action, so that pages, routes and
commands cannot disagree about it. `settings.py` names the classes that DRF runs around it.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeVar, cast

from django.db.models import Model, QuerySet
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter
from rest_framework.viewsets import GenericViewSet

from console.http.api import inputs
from counterfoil.codec import MAX_BYTES
from ledger.access.actors import Actor

M = TypeVar("M", bound=Model)


class ApiViewSet(GenericViewSet[Any]):
    http_method_names = ["get", "post", "put", "patch", "delete", "head"]
    lookup_field = "id"

    max_body_bytes = MAX_BYTES
    ordering: Sequence[str] = ("-created_at", "-id")
    """The order of a paginated list. No two rows may tie on all of its columns."""
    query_models: ClassVar[Mapping[str, type[inputs.Parameters]]] = {}
    """The query parameters of each handler, by its name. A handler that is not here takes none."""
    query: Any
    """This request's query parameters, as an instance of the handler's model."""

    @property
    def actor(self) -> Actor:
        return cast(Actor, self.request.auth)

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
        if "id" in kwargs:
            # DRF passes `self.kwargs` to the handler. Django's `uuid` converter would answer a
            # malformed id with "no such route", and would refuse capital letters.
            self.kwargs["id"] = inputs.read_id(kwargs["id"])
        model = self.query_models.get(self.action, inputs.Parameters)
        self.query = inputs.read_query(request, model)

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
