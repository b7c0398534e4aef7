"""The API's description of itself."""

import functools
from typing import Any

from drf_spectacular.generators import SchemaGenerator
from pydantic import RootModel


class OpenApi(RootModel[dict[str, Any]]):
    """An OpenAPI 3.1 document."""


@functools.cache
def get_schema() -> OpenApi:
    """Get this description of the API"""
    return OpenApi(SchemaGenerator().get_schema(public=True))  # type: ignore[no-untyped-call]
