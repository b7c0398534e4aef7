from django.urls import path

from console.fleet import tool_names, views

urlpatterns = [
    path("agents/", views.index, name="agents"),
    path("agents/<name>/", views.detail, name="agent"),
    path("tool-names/", tool_names.index, name="tool_names"),
]
