from django.urls import path

from console.erasure import views

urlpatterns = [
    path("audit/retention/", views.index, name="retention"),
    path("audit/erase/", views.erase, name="erase"),
]
