"""Puts the site together: each feature's routes, timeline sentences and failing receivers."""

from django.urls import include, path

from console.access.sentences import SENTENCES as ACCESS
from console.approvals.sentences import SENTENCES as APPROVALS
from console.attention.sentences import SENTENCES as ATTENTION
from console.audit import copies
from console.audit.sentences import SENTENCES as AUDIT
from console.calls.sentences import SENTENCES as CALLS
from console.erasure.sentences import SENTENCES as ERASURE
from console.fleet.sentences import SENTENCES as FLEET
from console.http.pages import errors
from console.http.pages.schema_forms import views as fields
from console.mcp.sentences import SENTENCES as MCP
from console.notifications import attention as notifications
from console.notifications.sentences import SENTENCES as NOTIFICATIONS
from console.policy.sentences import SENTENCES as POLICY
from console.questions.sentences import SENTENCES as QUESTIONS
from console.reference import views as reference
from console.schedules.sentences import SENTENCES as SCHEDULES
from console.statements.sentences import SENTENCES as STATEMENTS
from console.tasks.sentences import SENTENCES as TASKS
from console.timeline.sentences import SENTENCES
from workers.attention.faults import RECEIVERS

SENTENCES.update(ACCESS | APPROVALS | ATTENTION | AUDIT | CALLS | ERASURE | FLEET | NOTIFICATIONS)
SENTENCES.update(MCP | POLICY | QUESTIONS | SCHEDULES | STATEMENTS | TASKS)
RECEIVERS.extend([notifications.failing_receivers, copies.failing_receivers])

urlpatterns = [
    path("api/v1/", include("console.api_urls")),
    path("", include("console.access.urls")),
    path("", include("console.approvals.urls")),
    path("", include("console.attention.urls")),
    path("", include("console.audit.urls")),
    path("", include("console.calls.urls")),
    path("", include("console.erasure.urls")),
    path("", include("console.fleet.urls")),
    path("", include("console.health.urls")),
    path("", include("console.mcp.urls")),
    path("", include("console.notifications.urls")),
    path("", include("console.policy.urls")),
    path("", include("console.questions.urls")),
    path("", include("console.schedules.urls")),
    path("", include("console.statements.urls")),
    path("", include("console.tasks.urls")),
    path("fields/reading/", fields.reading, name="field_reading"),
    path("reference/", reference.show, name="reference"),
    path("reference/<name>/", reference.show, name="reference"),
]

handler400 = errors.bad_request
handler403 = errors.forbidden
handler404 = errors.not_found
handler429 = errors.too_many
handler500 = errors.server_error
