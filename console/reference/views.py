from django.http import HttpResponse

from console.http.api.outputs import absolute
from console.http.pages.page import PageRequest, page_view
from console.reference import document
from ledger.errors import NotFound


@page_view()
def show(page: PageRequest, name: str | None = None) -> HttpResponse:
    subjects = document.subjects()
    if name is not None and name not in subjects:
        raise NotFound("not_found", f"The API has no such part. It has: {', '.join(subjects)}.")
    context = {
        "subjects": subjects.values(),
        "subject": subjects.get(name or ""),
        "site": absolute(page.request, "/").rstrip("/"),
    }
    return page.render("reference/subject.html" if name else "reference/index.html", context)
