from django.urls import path

from console.statements import views

urlpatterns = [
    path("audit/statements/", views.index, name="matches"),
    path("audit/statements/<uuid:id>/", views.detail, name="match"),
    path("audit/differences/<uuid:id>/", views.difference, name="difference"),
]
