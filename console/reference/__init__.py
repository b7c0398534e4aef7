"""The REST API as pages, made from its OpenAPI document."""
