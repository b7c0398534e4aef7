"""Bearer tokens are the only way in. Cookies count for nothing here, so there is no CSRF."""

from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed, NotAuthenticated
from rest_framework.request import Request

from ledger import accounts
from ledger.access import Actor, actor_for
from ledger.models import Account

_GET_ONE = "An admin makes one with: counterfoil token add NAME"


class BearerToken(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Account, Actor]:
        scheme, _, secret = request.headers.get("Authorization", "").strip().partition(" ")
        if scheme.lower() != "bearer" or not secret:
            message = f"Send a token in the header 'Authorization: Bearer TOKEN'. {_GET_ONE}"
            raise NotAuthenticated(message, "token_required")
        account = accounts.bearer_of(secret.strip())
        if account is None:
            message = f"This token is unknown, expired or revoked. {_GET_ONE}"
            raise AuthenticationFailed(message, "invalid_token")
        return account, actor_for(account)

    def authenticate_header(self, request: Request) -> str:
        return 'Bearer realm="counterfoil"'
