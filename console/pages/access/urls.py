from allauth.account import views as allauth
from django.urls import path

from console.pages.access import entrance, groups, oidc, overviews, people, security

urlpatterns = [
    # Of allauth's pages only these are routed, so there is no sign-up and no mail.
    path("accounts/login/", entrance.Login.as_view(), name="account_login"),
    path("accounts/login/code/", entrance.second_factor, name="mfa_authenticate"),
    path("accounts/logout/", allauth.logout, name="account_logout"),
    path("accounts/password/", entrance.change_password, name="account_change_password"),
    path("accounts/oidc/login/", oidc.begin, name="oidc_login"),
    path(
        "accounts/oidc/callback/",
        oidc.callback,
        {"provider_id": oidc.PROVIDER_ID},
        name="openid_connect_callback",
    ),
    path("welcome/<uuid:id>/<str:token>/", entrance.welcome, name="welcome"),
    path("setup/<str:token>/", entrance.setup, name="setup"),
    path("security/", security.overview, name="account_security"),
    path("security/totp/", security.totp_setup, name="totp_setup"),
    path("accounts/", people.index, name="accounts"),
    path("accounts/<uuid:id>/", people.detail, name="account"),
    path("groups/", groups.index, name="groups"),
    path("groups/<str:name>/", groups.detail, name="group"),
    path("tokens/", overviews.every_token, name="tokens"),
    path("roles/", overviews.roles, name="roles"),
]
