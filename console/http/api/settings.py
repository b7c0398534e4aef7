"""Settings of Django REST framework and of the OpenAPI schema."""

from typing import Any

REST_FRAMEWORK: dict[str, Any] = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["console.http.api.authentication.BearerToken"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_THROTTLE_CLASSES": ["console.http.api.throttling.TokenThrottle"],
    "DEFAULT_PARSER_CLASSES": ["console.http.api.formats.ExactJSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["console.http.api.formats.ModelRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "console.http.api.formats.JSONOnly",
    "DEFAULT_PAGINATION_CLASS": "console.http.api.pagination.KeysetPagination",
    "DEFAULT_SCHEMA_CLASS": "console.http.api.schema.ApiSchema",
    "EXCEPTION_HANDLER": "console.http.api.problems.handle",
    # Escape everything outside ASCII, so that a terminal shows a payload's invisible characters.
    "UNICODE_JSON": False,
}
SPECTACULAR_SETTINGS: dict[str, Any] = {
    "TITLE": "Counterfoil",
    "DESCRIPTION": "Start and follow tasks, decide approvals, and settle calls that are in doubt.",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "POSTPROCESSING_HOOKS": ["console.reference.samples.add_samples"],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "docExpansion": "none", "filter": True},
}
