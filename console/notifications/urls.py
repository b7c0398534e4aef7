from django.urls import path

from console.notifications import views

urlpatterns = [
    path("notifications/", views.index, name="notifications"),
    path("notifications/webhooks/new/", views.new_webhook, name="new_webhook"),
    path("notifications/webhooks/<uuid:id>/", views.webhook, name="webhook"),
]
