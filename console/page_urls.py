from django.urls import include, path

from console.approvals.views import edits, requests
from console.health import views as health
from console.policy.views import editor, stops, versions
from console.questions import views
from console.reference import views as reference

urlpatterns = [
    path("", include("console.attention.urls")),
    path("", include("console.tasks.urls")),
    path("approvals/", requests.index, name="approvals"),
    path("approvals/<uuid:id>/", requests.detail, name="approval"),
    path("approvals/<uuid:id>/edit/", edits.edit, name="approval_edit"),
    path("questions/", views.index, name="questions"),
    path("questions/<uuid:id>/", views.detail, name="question"),
    path("", include("console.calls.urls")),
    path("policy/", versions.show, name="policy"),
    path("policy/edit/", editor.edit, name="policy_edit"),
    path("policy/<int:number>/", versions.show, name="policy_version"),
    path("policy/<int:number>.toml", versions.download, name="policy_file"),
    path("stops/", stops.index, name="stops"),
    path("", include("console.fleet.urls")),
    path("health/", health.overview, name="health"),
    path("health/<name>/", health.detail, name="figure"),
    path("reference/", reference.show, name="reference"),
    path("reference/<name>/", reference.show, name="reference"),
    path("", include("console.access.urls")),
    path("", include("console.audit.urls")),
    path("", include("console.notifications.urls")),
]
