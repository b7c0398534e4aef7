from django.urls import path

from console.health import metrics, views

urlpatterns = [
    path("health/", views.overview, name="health"),
    path("health/<name>/", views.detail, name="figure"),
    path("metrics", metrics.serve),
]
