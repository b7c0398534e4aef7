from django.urls import path

from console.policy import views

urlpatterns = [
    path("policy/", views.version, name="policy"),
    path("policy/edit/", views.edit, name="policy_edit"),
    path("policy/<int:number>/", views.version, name="policy_version"),
    path("policy/<int:number>.toml", views.download, name="policy_file"),
    path("stops/", views.stops, name="stops"),
]
