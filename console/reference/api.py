"""The API's description of itself."""

import functools
from typing import Any

from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.utils import extend_schema
from pydantic import RootModel
from rest_framework.request import Request
from rest_framework.response import Response

from console.http.api.viewsets import ApiRouter, ApiViewSet


class OpenApi(RootModel[dict[str, Any]]):
    """An OpenAPI 3.1 document."""


@functools.cache
def get_schema() -> OpenApi:
    return OpenApi(SchemaGenerator().get_schema(public=True))  # type: ignore[no-untyped-call]


class SchemaViewSet(ApiViewSet):
    """Unlike `SpectacularAPIView`, this builds the document once, since anyone may ask for it."""

    authentication_classes = []
    permission_classes = []

    @extend_schema("get_schema", responses=OpenApi)
    def list(self, request: Request) -> Response:
        """Get this description of the API"""
        return Response(get_schema())


router = ApiRouter()
router.register("schema", SchemaViewSet)
