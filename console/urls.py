from django.urls import include, path

from console.health import metrics
from console.http.pages import errors

urlpatterns = [
    path("api/v1/", include("console.api_urls")),
    path("metrics", metrics.serve),
    path("", include("console.page_urls")),
]

handler400 = errors.bad_request
handler403 = errors.forbidden
handler404 = errors.not_found
handler429 = errors.too_many
handler500 = errors.server_error
