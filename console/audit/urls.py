from django.urls import path

from console.audit import register, views

urlpatterns = [
    path("audit/", register.overview, name="audit"),
    path("audit/calls/", register.calls, name="register_calls"),
    path("audit/unmatched/", register.unmatched, name="register_unmatched"),
    path("audit/integrity/", views.integrity_and_exports, name="integrity"),
    path("audit/exports/<uuid:id>/<str:name>", views.download, name="export_file"),
    path("audit/search/", views.find, name="audit_search"),
    path("audit/events/", views.system_chain, name="system_chain"),
    path("audit/events/<int:seq>/", views.proof, name="system_event"),
    path("tasks/<uuid:id>/events/<int:seq>/", views.proof, name="event"),
]
