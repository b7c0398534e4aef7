"""The API accepts only bearer tokens. It ignores cookies, so it needs no CSRF protection."""

from django.http import HttpRequest
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed, NotAuthenticated
from rest_framework.request import Request

from ledger.access import tokens
from ledger.access.actors import Actor

_GET_ONE = "Make one in the console, under Sign-in and tokens, or ask an admin."


def secret_in(request: HttpRequest) -> str | None:
    header: str = request.META.get("HTTP_AUTHORIZATION", "")
    scheme, _, secret = header.strip().partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


class BearerToken(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[tokens.Bearer, Actor]:
        if not (secret := secret_in(request)):
            message = f"Send a token in the header 'Authorization: Bearer TOKEN'. {_GET_ONE}"
            raise NotAuthenticated(message, "token_required")
        if (bearer := tokens.accept(secret)) is None:
            message = f"This token is unknown, expired or revoked. {_GET_ONE}"
            raise AuthenticationFailed(message, "invalid_token")
        return bearer, bearer.actor

    def authenticate_header(self, request: Request) -> str:
        return 'Bearer realm="counterfoil"'
