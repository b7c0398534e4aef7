from django.urls import include, path

from console.pages import errors
from console.web import metrics

urlpatterns = [
    path("api/v1/", include("console.api.urls")),
    path("metrics", metrics.serve),
    path("", include("console.pages.urls")),
]

handler400 = errors.bad_request
handler403 = errors.forbidden
handler404 = errors.not_found
handler429 = errors.too_many
handler500 = errors.server_error
