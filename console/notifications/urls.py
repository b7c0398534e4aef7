from django.urls import path

from console.notifications.views import overview, webhooks

urlpatterns = [
    path("notifications/", overview.index, name="notifications"),
    path("notifications/webhooks/new/", webhooks.new, name="new_webhook"),
    path("notifications/webhooks/<uuid:id>/", webhooks.detail, name="webhook"),
]
