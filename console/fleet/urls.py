from django.urls import path

from console.fleet import views

urlpatterns = [
    path("agents/", views.index, name="agents"),
    path("agents/<name>/", views.detail, name="agent"),
]
