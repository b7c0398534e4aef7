from django.urls import path

from console.questions import views

urlpatterns = [
    path("questions/", views.index, name="questions"),
    path("questions/<uuid:id>/", views.detail, name="question"),
]
