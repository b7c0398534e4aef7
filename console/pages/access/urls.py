from allauth.account import views as account
from django.urls import path

from console.pages import entrance

urlpatterns = [
    # Of allauth's pages only these are routed, so there is no sign-up and no mail.
    path("accounts/login/", account.login, name="account_login"),
    path("accounts/logout/", account.logout, name="account_logout"),
    path("accounts/password/", entrance.change_password, name="account_change_password"),
    path("welcome/<uuid:id>/<str:token>/", entrance.welcome, name="welcome"),
    path("setup/<str:token>/", entrance.setup, name="setup"),
]
