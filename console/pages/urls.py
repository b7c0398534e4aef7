from django.urls import include, path

from console.pages.decisions import approvals, edits, questions
from console.pages.health import views as health
from console.pages.policy import editor, stops, versions
from console.pages.reference import views as reference

urlpatterns = [
    path("", include("console.pages.attention.urls")),
    path("", include("console.pages.tasks.urls")),
    path("approvals/", approvals.index, name="approvals"),
    path("approvals/<uuid:id>/", approvals.detail, name="approval"),
    path("approvals/<uuid:id>/edit/", edits.edit, name="approval_edit"),
    path("questions/", questions.index, name="questions"),
    path("questions/<uuid:id>/", questions.detail, name="question"),
    path("", include("console.pages.intents.urls")),
    path("policy/", versions.show, name="policy"),
    path("policy/edit/", editor.edit, name="policy_edit"),
    path("policy/<int:number>/", versions.show, name="policy_version"),
    path("policy/<int:number>.toml", versions.download, name="policy_file"),
    path("stops/", stops.index, name="stops"),
    path("", include("console.pages.fleet.urls")),
    path("health/", health.overview, name="health"),
    path("health/<name>/", health.detail, name="figure"),
    path("reference/", reference.show, name="reference"),
    path("reference/<name>/", reference.show, name="reference"),
    path("", include("console.pages.access.urls")),
    path("", include("console.pages.audit.urls")),
    path("", include("console.pages.notifications.urls")),
]
