from django.urls import path

from console.attention import views

urlpatterns = [
    path("", views.home, name="attention"),
    path("attention/<slug:kind>/<str:subject>/", views.detail, name="item"),
]
