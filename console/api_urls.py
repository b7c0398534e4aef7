from django.urls import re_path

from console.access import api
from console.approvals import api as approvals
from console.attention import api as attention
from console.audit.api import log
from console.calls import api as intents
from console.fleet.api import agents, workers
from console.health import api as health
from console.http.api import problems
from console.http.api.routing import route
from console.notifications import api as notifications
from console.policy.api import stops, versions
from console.questions import api as questions
from console.reference import api as schema
from console.remote import api as remote
from console.schedules import api as schedules
from console.tasks import api as tasks

urlpatterns = [
    route("agents", get=agents.list_agents),
    *tasks.urlpatterns,
    route("approvals", get=approvals.list_approvals),
    route("approvals/<id>", get=approvals.get_approval),
    route("approvals/<id>/approve", post=approvals.approve),
    route("approvals/<id>/reject", post=approvals.reject),
    route("approvals/<id>/request-changes", post=approvals.request_changes),
    route("approvals/<id>/edit", post=approvals.edit_approval),
    route("intents", get=intents.list_intents),
    route("intents/bulk", post=intents.reconcile_intents),
    route("intents/<id>", get=intents.get_intent),
    route("intents/<id>/similar", get=intents.list_similar_intents),
    route("intents/<id>/check", post=intents.check_intent),
    route("intents/<id>/resolve", post=intents.resolve_intent),
    route("intents/<id>/acknowledge", post=intents.acknowledge_intent),
    route("policy", get=versions.get_policy, post=versions.apply_policy),
    route("policy/check", post=versions.check_policy),
    route("policy/try", post=versions.try_policy),
    route("policy/versions", get=versions.list_policy_versions),
    route("stops", get=stops.list_stops, post=stops.engage_stop),
    route("stops/<id>/lift", post=stops.lift_stop),
    *workers.urlpatterns,
    *schedules.urlpatterns,
    *health.urlpatterns,
    *api.urlpatterns,
    *attention.urlpatterns,
    *questions.router.urls,
    *log.urlpatterns,
    *notifications.urlpatterns,
    *remote.router.urls,
    route("schema", get=schema.get_schema, public=True),
    re_path("", problems.unknown_route),
]
