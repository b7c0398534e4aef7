from allauth.account import views as allauth
from django.urls import path

from console.access import oidc
from console.access.views import groups, overviews, passkeys, people, security, sign_in

urlpatterns = [
    # Of allauth's pages only these are routed, so there is no sign-up and no mail.
    path("accounts/login/", sign_in.Login.as_view(), name="account_login"),
    path("accounts/login/code/", sign_in.second_factor, name="mfa_authenticate"),
    path("accounts/logout/", allauth.logout, name="account_logout"),
    path("accounts/password/", sign_in.change_password, name="account_change_password"),
    path("accounts/oidc/login/", oidc.begin, name="oidc_login"),
    path(
        "accounts/oidc/callback/",
        oidc.callback,
        {"provider_id": oidc.PROVIDER_ID},
        name="openid_connect_callback",
    ),
    path("welcome/<uuid:id>/<str:token>/", sign_in.welcome, name="welcome"),
    path("setup/<str:token>/", sign_in.setup, name="setup"),
    path("security/", security.overview, name="account_security"),
    path("security/totp/", security.totp_setup, name="totp_setup"),
    path("security/passkeys/", passkeys.overview, name="passkeys"),
    path("accounts/", people.index, name="accounts"),
    path("accounts/<uuid:id>/", people.detail, name="account"),
    path("groups/", groups.index, name="groups"),
    path("groups/<str:name>/", groups.detail, name="group"),
    path("tokens/", overviews.every_token, name="tokens"),
    path("roles/", overviews.roles, name="roles"),
]
