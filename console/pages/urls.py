from django.urls import include, path

from console.pages import approvals, attention, intents, tasks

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
    path("", include("console.pages.access.urls")),
    path("", include("console.pages.audit.urls")),
    path("", include("console.pages.notifications.urls")),
]
