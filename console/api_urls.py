"""Gathers the routes that each feature registers. They are served under /api/v1/."""

from django.urls import re_path

from console.access import api as access
from console.approvals import api as approvals
from console.attention import api as attention
from console.audit import api as audit
from console.calls import api as calls
from console.erasure import api as erasure
from console.fleet import api as fleet
from console.health import api as health
from console.http.api import problems
from console.notifications import api as notifications
from console.policy import api as policy
from console.questions import api as questions
from console.reference import api as reference
from console.remote import api as remote
from console.schedules import api as schedules
from console.statements import api as statements
from console.tasks import api as tasks

urlpatterns = [
    *remote.router.urls,  # Django tries patterns in order, and these are the busiest.
    *tasks.router.urls,
    *approvals.router.urls,
    *questions.router.urls,
    *calls.router.urls,
    *attention.router.urls,
    *policy.router.urls,
    *fleet.router.urls,
    *schedules.router.urls,
    *health.router.urls,
    *access.router.urls,
    *audit.router.urls,
    *statements.router.urls,
    *erasure.router.urls,
    *notifications.router.urls,
    *reference.router.urls,
    re_path("", problems.unknown_route),
]
