from allauth.account import views as account
from django.urls import path

from console.pages import approvals, attention, entrance, intents, tasks

_PART = "tasks/<uuid:id>/parts/<slug:commitment>"

urlpatterns = [
    path("", attention.home, name="attention"),
    path("tasks/", tasks.index, name="tasks"),
    path("tasks/<uuid:id>/", tasks.detail, name="task"),
    path(f"{_PART}/", tasks.part, name="part"),
    path(f"{_PART}.txt", tasks.part, {"as_text": True}, name="part_text"),
    path("approvals/", approvals.index, name="approvals"),
    path("approvals/<uuid:id>/", approvals.detail, name="approval"),
    path("intents/", intents.index, name="intents"),
    path("intents/<uuid:id>/", intents.detail, name="intent"),
    # Of allauth's pages only these are routed, so there is no sign-up and no mail.
    path("accounts/login/", account.login, name="account_login"),
    path("accounts/logout/", account.logout, name="account_logout"),
    path("accounts/password/", entrance.change_password, name="account_change_password"),
    path("welcome/<uuid:id>/<str:token>/", entrance.welcome, name="welcome"),
    path("setup/<str:token>/", entrance.setup, name="setup"),
]
