from django.urls import include, path

urlpatterns = [
    path("api/v1/", include("console.api.urls")),
    path("", include("console.pages.urls")),
]
