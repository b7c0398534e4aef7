"""A client for the REST API, which checks every answer against the OpenAPI schema."""

import functools
import json
import re

import httpx
from django.test import Client
from jsonschema import Draft202012Validator

from console.reference.api import get_schema
from ledger.access import tokens
from ledger.access.actors import COMMAND_LINE
from tests.support.tasks import account


class Api:
    """Calls the site in this process, or the web server at `url`. Paths follow /api/v1."""

    def __init__(self, token=None, url=None):
        self.token = token
        self.http = httpx.Client(
            base_url=f"{url or 'http://127.0.0.1'}/api/v1",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            transport=None if url else httpx.MockTransport(in_process),
            trust_env=False,
            timeout=60,
        )

    @classmethod
    def holding(cls, *roles, agents=(), url=None):
        """A client for a new account, which it has as `account`."""
        holder = account(*roles, agents=agents)
        api = cls(tokens.add_token(COMMAND_LINE, holder), url)
        api.account = holder
        return api

    def send(self, method, path, body=None, headers=(), **query):
        """`body` is a value to send as JSON, or the very bytes."""
        if body is not None:
            headers = {"Content-Type": "application/json", **dict(headers)}
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
        response = self.http.request(
            method, path, content=body, headers=dict(headers), params=query or None
        )
        check_against_schema(response)
        return response

    def get(self, path, **query):
        return _json(self.send("GET", path, **query), 200)

    def post(self, path, body=None, status=200, headers=()):
        return _json(self.send("POST", path, body, headers), status)

    def start(self, agent, **input):
        return self.post("/tasks", {"agent": agent, "input": input}, 201)

    def all(self, path, **query):
        """The results of every page."""
        page = self.get(path, **query)
        return page["results"] + (self.all(page["next"]) if page["next"] else [])

    def refused(self, status, code, method, path, body=None, headers=(), **query):
        """The detail of the problem that the request must meet."""
        response = self.send(method, path, body, headers, **query)
        problem = _json(response, status)
        assert response.headers["Content-Type"] == "application/problem+json"
        assert (problem["status"], problem["code"]) == (status, code), problem
        return problem["detail"]


_SITE = Client(enforce_csrf_checks=True)  # Shared, since each new one loads the middleware.


def in_process(request):
    _SITE.cookies.clear()
    response = _SITE.generic(
        request.method,
        request.url.raw_path.decode(),
        request.content,
        request.headers.get("Content-Type", ""),
        headers=dict(request.headers),
    )
    return httpx.Response(
        response.status_code, headers=[*response.items()], content=response.getvalue()
    )


def _json(response, status):
    assert response.status_code == status, response.text[:2000]
    return response.json()


@functools.cache
def operations():
    """Each operation in the schema, by method and path."""
    paths = get_schema().root["paths"]
    return {(method.upper(), path): paths[path][method] for path in paths for method in paths[path]}


def check_against_schema(response):
    request = response.request
    if response.status_code == 405:  # As for GET /intents/bulk, which only looks like an id.
        assert (request.method, request.url.path) not in operations()
        return
    for (method, path), operation in operations().items():
        if method == request.method and re.fullmatch(
            re.sub("{.*?}", "[^/]+", path), request.url.path
        ):
            promised = operation["responses"][str(response.status_code)]
            assert all(name in response.headers for name in promised.get("headers", ()))
            schema = promised["content"][response.headers["Content-Type"]]["schema"]
            if "json" not in response.headers["Content-Type"]:
                return
            components = get_schema().root["components"]
            Draft202012Validator({**schema, "components": components}).validate(response.json())
