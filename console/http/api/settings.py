"""Settings of Django REST framework and of the OpenAPI schema."""

from typing import Any

REST_FRAMEWORK: dict[str, Any] = {
    # `routing.route` turns on bearer tokens. A view made any other way lets nobody in.
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": [],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "console.http.api.problems.handle",
    "URL_FORMAT_OVERRIDE": None,
    # So that invisible characters in a payload show in a terminal, as escapes.
    "UNICODE_JSON": False,
}
SPECTACULAR_SETTINGS: dict[str, Any] = {
    "TITLE": "Counterfoil",
    "DESCRIPTION": "Start and follow tasks, decide approvals, and settle calls that are in doubt.",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "POSTPROCESSING_HOOKS": [],
}
