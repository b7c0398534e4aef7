from django.urls import path

from console.attention.views import home, item

urlpatterns = [
    path("", home.home, name="attention"),
    path("attention/<slug:kind>/<str:subject>/", item.detail, name="item"),
]
