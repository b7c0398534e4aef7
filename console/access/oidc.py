"""Single sign-on: the authorization code flow with PKCE, ending in a signed ID token."""

import logging
import time
from typing import Any

import jwt
from allauth.account.utils import get_next_redirect_url
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter, get_adapter
from allauth.socialaccount.models import SocialApp
from allauth.socialaccount.providers.oauth2.client import OAuth2Error
from allauth.socialaccount.providers.oauth2.views import OAuth2CallbackView
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from django.conf import settings
from django.core.cache import cache
from django.http import Http404, HttpRequest, HttpResponse
from django.views.decorators.http import require_GET

from console.access import group_claims
from console.access.adapters import record_failure
from console.access.provider import Provider
from console.access.views.sign_in import sign_in
from console.http.pages import errors
from ledger.access import identities

log = logging.getLogger(__name__)

PROVIDER_ID = "oidc"
_LEEWAY = 60
"""Seconds by which the provider's clock may differ from ours."""
# OSError means that the provider cannot be reached. The others mean a malformed answer.
_PROVIDER_FAULTS = (OSError, KeyError, ValueError, OAuth2Error, jwt.PyJWTError)
_NO_ROLE = errors.ErrorPage(
    403,
    "You have no access here",
    "The identity provider knows you, but puts you in no group that holds a role in Counterfoil.",
    "Ask an admin which group you need, then sign in again.",
)
_FAILED = errors.ErrorPage(
    400,
    "Single sign-on did not finish",
    "It was cancelled, took too long, or the provider's answer could not be accepted.",
    "Sign in again. If this goes on, the web server's log has the cause.",
)
_UNREACHABLE = errors.ErrorPage(
    502,
    "The identity provider cannot be reached",
    "Try again shortly. If this goes on, the web server's log has the cause.",
    retry=True,
)


def _configured() -> Provider:
    if settings.OIDC is None:
        raise Http404
    return settings.OIDC


class _Flow(OpenIDConnectOAuth2Adapter):  # type: ignore[misc]
    def __init__(self, request: HttpRequest) -> None:
        self._issuer = _configured().issuer
        super().__init__(request, PROVIDER_ID)

    def complete_login(self, request: HttpRequest, app: Any, token: Any, **kwargs: Any) -> Any:
        if self.openid_config["issuer"].rstrip("/") != self._issuer:
            raise OAuth2Error(f"The provider calls itself {self.openid_config['issuer']!r}.")
        if not (id_token := kwargs["response"].get("id_token")):
            raise OAuth2Error("The provider sent no ID token.")
        claims = self._verify(id_token, app.client_id)
        # allauth is not given the ID token. It would skip the signature, and allow no clock skew.
        login = super().complete_login(request, app, token, response={})
        if login.account.uid != claims.get("sub"):
            raise OAuth2Error("The user information is not about the ID token's subject.")
        login.account.extra_data["id_token"] = claims
        return login

    def _verify(self, id_token: str, client_id: str) -> dict[str, Any]:
        with get_adapter().get_requests_session() as session:
            published = session.get(self.openid_config["jwks_uri"])
        published.raise_for_status()
        header = jwt.get_unverified_header(id_token)
        claims = jwt.decode(
            id_token,
            jwt.PyJWKSet(published.json()["keys"])[header["kid"]].key,
            algorithms=[header["alg"]],
            issuer=self.openid_config["issuer"],
            audience=client_id,
            leeway=_LEEWAY,
        )
        if "jti" in claims and "exp" in claims:
            lifetime = claims["exp"] + _LEEWAY - time.time()
            if not cache.add(f"id-token-{claims['jti']}", True, lifetime):
                raise OAuth2Error("The ID token has been used before.")
        return claims


@require_GET
def begin(request: HttpRequest) -> HttpResponse:
    """This takes a GET, since the CSP would block a form's redirect to the provider."""
    provider = _Flow(request).get_provider()
    try:
        response: HttpResponse = provider.redirect(request, "login", get_next_redirect_url(request))
    except _PROVIDER_FAULTS as error:
        log.warning("The identity provider cannot be used: %r", error)
        return errors.respond(request, _UNREACHABLE)
    return response


@require_GET
def callback(request: HttpRequest, provider_id: str) -> HttpResponse:
    try:
        response: HttpResponse = OAuth2CallbackView.adapter_view(_Flow(request))(request)
    except _PROVIDER_FAULTS as error:
        return _failed(request, error)
    return response


def _failed(request: HttpRequest, cause: object) -> HttpResponse:
    log.warning("Single sign-on failed: %r", cause)
    record_failure(request, None, "provider")
    return errors.respond(request, _FAILED)


class Adapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    """Signs the person in itself, before allauth can sign them up or link them to an account."""

    def list_apps(self, request: HttpRequest, *_: Any, **__: Any) -> list[SocialApp]:
        """Only the configured provider. allauth would also take any from a row in the database."""
        if (provider := settings.OIDC) is None:
            return []
        options = {"server_url": provider.issuer, "scope": provider.scopes}
        app = SocialApp(
            provider="openid_connect",
            provider_id=PROVIDER_ID,
            name=provider.name,
            client_id=provider.client_id,
            secret=provider.client_secret,
            settings=options | {"oauth_pkce_enabled": True},
        )
        return [app]

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        data = sociallogin.account.extra_data
        try:
            identity = _identity(data["userinfo"] | data["id_token"])
        except group_claims.UnreadableGroups as error:
            # The memberships stay, but do not let the person in: they may be out of date.
            log.warning("Single sign-on failed: %s", error)
            record_failure(request, None, "provider")
            title, kept = "Your groups could not be read", "Nothing about your account has changed."
            problem = errors.ErrorPage(403, title, str(error), kept)
            raise ImmediateHttpResponse(errors.respond(request, problem)) from None
        account, admitted = identities.synchronise(identity)
        if account is None or not admitted:
            record_failure(request, account, "no_role")
            raise ImmediateHttpResponse(errors.respond(request, _NO_ROLE))
        after = sociallogin.get_redirect_url(request) or "/"
        raise ImmediateHttpResponse(sign_in(request, account, "oidc", after))

    def on_authentication_error(self, request: HttpRequest, provider: Any, **details: Any) -> None:
        error = details["exception"]
        said = request.GET.get("error", "no sign-in was under way in this browser")[:200]
        raise ImmediateHttpResponse(_failed(request, (error.__cause__ or error) if error else said))


def _identity(claims: dict[str, Any]) -> identities.Identity:
    provider = _configured()
    mapped = [group for group, _ in provider.groups]
    theirs = group_claims.read(claims, provider.groups_claim, mapped)
    unverified = claims.get("email_verified") in (False, "false")
    email = "" if unverified else str(claims.get("email") or "")
    return identities.Identity(
        issuer=provider.issuer,
        subject=str(claims["sub"]),
        name=str(claims.get("preferred_username") or email),
        email=email,
        groups=frozenset(ours for group, ours in provider.groups if group in theirs),
    )
