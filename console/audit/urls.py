from django.urls import path

from console.audit.views import events, overview, search
from console.erasure import views

_EVENT = "tasks/<uuid:id>/events/<int:seq>"

urlpatterns = [
    path("audit/", overview.index, name="audit"),
    path("audit/exports/<uuid:id>/<str:name>", overview.download, name="export_file"),
    path("audit/search/", search.index, name="audit_search"),
    path("audit/retention/", views.index, name="retention"),
    path("audit/erase/", views.erase, name="erase"),
    path("audit/events/", events.system_chain, name="system_chain"),
    path("audit/events/<int:seq>/", events.proof, name="system_event"),
    path(f"{_EVENT}/", events.proof, name="event"),
]
