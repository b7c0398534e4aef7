from django.urls import path

from console.audit import views

urlpatterns = [
    path("audit/", views.index, name="audit"),
    path("audit/exports/<uuid:id>/<str:name>", views.download, name="export_file"),
    path("audit/search/", views.find, name="audit_search"),
    path("audit/events/", views.system_chain, name="system_chain"),
    path("audit/events/<int:seq>/", views.proof, name="system_event"),
    path("tasks/<uuid:id>/events/<int:seq>/", views.proof, name="event"),
]
