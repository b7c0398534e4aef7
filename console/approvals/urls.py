from django.urls import path

from console.approvals import views

urlpatterns = [
    path("approvals/", views.index, name="approvals"),
    path("approvals/<uuid:id>/", views.detail, name="approval"),
    path("approvals/<uuid:id>/edit/", views.edit, name="approval_edit"),
]
