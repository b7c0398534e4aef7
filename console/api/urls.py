from django.urls import re_path

from console.api import problems
from console.api.routes import (
    access,
    agents,
    approvals,
    audit,
    events,
    intents,
    notifications,
    schema,
    tasks,
)
from console.api.routing import route

urlpatterns = [
    route("agents", get=agents.list_agents),
    route("tasks", get=tasks.list_tasks, post=tasks.start_task),
    route("tasks/<id>", get=tasks.get_task),
    route("tasks/<id>/events", get=events.list_events),
    route("tasks/<id>/kill", post=tasks.kill_task),
    route("tasks/<id>/pause", post=tasks.pause_task),
    route("tasks/<id>/resume", post=tasks.resume_task),
    route("approvals", get=approvals.list_approvals),
    route("approvals/<id>", get=approvals.get_approval),
    route("approvals/<id>/approve", post=approvals.approve),
    route("approvals/<id>/reject", post=approvals.reject),
    route("intents", get=intents.list_intents),
    route("intents/<id>", get=intents.get_intent),
    route("intents/<id>/resolve", post=intents.resolve_intent),
    *access.urlpatterns,
    *audit.urlpatterns,
    *notifications.urlpatterns,
    route("schema", get=schema.get_schema, public=True),
    re_path("", problems.unknown_route),
]
