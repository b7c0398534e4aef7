from django.urls import path

from console.calls import views

urlpatterns = [
    path("intents/", views.index, name="intents"),
    path("intents/bulk/", views.bulk, name="intents_bulk"),
    path("intents/<uuid:id>/", views.detail, name="intent"),
]
