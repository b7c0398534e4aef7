from django.urls import path

from console.mcp import views
from console.mcp.endpoint import Endpoint

urlpatterns = [
    path("mcp/<name>", Endpoint.as_view(), name="mcp"),
    path("mcp/<name>/", Endpoint.as_view()),
    path("agents/<name>/tools/", views.classify, name="classify_tool"),
]
