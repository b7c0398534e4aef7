from django.urls import path

from console.calls.views import bulk, call

urlpatterns = [
    path("intents/", call.index, name="intents"),
    path("intents/bulk/", bulk.settle, name="intents_bulk"),
    path("intents/<uuid:id>/", call.detail, name="intent"),
]
