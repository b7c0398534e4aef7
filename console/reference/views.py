"""The API reference: Swagger UI, served from this site to people who are signed in."""

from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from drf_spectacular.views import SpectacularSwaggerSplitView

from console.http.pages.page import PageRequest, page_view

# The split view serves its script separately. The Content-Security-Policy forbids inline scripts.
_swagger_ui = SpectacularSwaggerSplitView.as_view(
    url_name="schema-list",
    template_name="reference/index.html",
    authentication_classes=[],
    throttle_classes=[],
)


@page_view()
def show(page: PageRequest, name: str | None = None) -> HttpResponse:
    if name is not None:
        return redirect(f"{reverse('reference')}#/{name}")
    return _swagger_ui(page.request)
