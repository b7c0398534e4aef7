from django.urls import re_path

from console.api import problems
from console.api.routes import (
    access,
    agents,
    approvals,
    attention,
    audit,
    intents,
    notifications,
    policy,
    questions,
    schema,
    stops,
    tasks,
)
from console.api.routing import route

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
    route("policy", get=policy.get_policy, post=policy.apply_policy),
    route("policy/check", post=policy.check_policy),
    route("policy/try", post=policy.try_policy),
    route("policy/versions", get=policy.list_policy_versions),
    route("stops", get=stops.list_stops, post=stops.engage_stop),
    route("stops/<id>/lift", post=stops.lift_stop),
    *access.urlpatterns,
    *attention.urlpatterns,
    *questions.urlpatterns,
    *audit.urlpatterns,
    *notifications.urlpatterns,
    route("schema", get=schema.get_schema, public=True),
    re_path("", problems.unknown_route),
]
