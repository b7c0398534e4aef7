"""The policy in force, and every version before it."""

from django.http import HttpResponse

from approvals.policy import managing as policies
from approvals.policy import parsing
from console.http.pages.page import Context, PageRequest, page_view
from console.policy.views import listings
from console.timeline import history

_LISTED = 20


@page_view()
def show(page: PageRequest, number: int | None = None) -> HttpResponse:
    versions = policies.versions(page.actor)
    shown = versions[-1].number if number is None else number
    return page.live(
        "policy/version.html", (shown, len(versions)), lambda: _describe(page, versions, shown)
    )


@page_view()
def download(page: PageRequest, number: int) -> HttpResponse:
    saved_as = {"Content-Disposition": f'attachment; filename="policy-{number}.toml"'}
    return HttpResponse(policies.dump(page.actor, number), "application/toml", headers=saved_as)


def _describe(page: PageRequest, versions: list[policies.Version], number: int) -> Context:
    actor, latest = page.actor, versions[-1].number
    source = policies.dump(actor, number)
    nearby = versions[max(number - _LISTED, 1) : number + _LISTED + 1]
    names = history.who(version.by for version in nearby if version.by)
    warnings = policies.warnings_in_force(actor) if number == latest else []
    return {
        "number": number,
        "latest": latest,
        "applied": next(((v, names[v.by]) for v in nearby if v.by and v.number == number), None),
        "policy": parsing.parse(source),
        "source": listings.whole(source),
        "diff": listings.diff(policies.dump(actor, number - 1), source) if number > 1 else None,
        "warnings": listings.quoting(warnings, source),
        "history": [(version, names[version.by]) for version in reversed(nearby) if version.by],
    }
