from django.urls import include, path

from console.pages import approvals, attention, edits, intents, tasks
from console.pages.policy import editor, stops, versions

_PART = "tasks/<uuid:id>/parts/<slug:commitment>"

urlpatterns = [
    path("", attention.home, name="attention"),
    path("tasks/", tasks.index, name="tasks"),
    path("tasks/<uuid:id>/", tasks.detail, name="task"),
    path(f"{_PART}/", tasks.part, name="part"),
    path(f"{_PART}.txt", tasks.part, {"as_text": True}, name="part_text"),
    path("approvals/", approvals.index, name="approvals"),
    path("approvals/<uuid:id>/", approvals.detail, name="approval"),
    path("approvals/<uuid:id>/edit/", edits.edit, name="approval_edit"),
    path("intents/", intents.index, name="intents"),
    path("intents/<uuid:id>/", intents.detail, name="intent"),
    path("policy/", versions.show, name="policy"),
    path("policy/edit/", editor.edit, name="policy_edit"),
    path("policy/<int:number>/", versions.show, name="policy_version"),
    path("policy/<int:number>.toml", versions.download, name="policy_file"),
    path("stops/", stops.index, name="stops"),
    path("", include("console.pages.access.urls")),
    path("", include("console.pages.audit.urls")),
    path("", include("console.pages.notifications.urls")),
]
