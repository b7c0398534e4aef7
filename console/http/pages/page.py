"""What every page shares: who is looking, forms that are refused in place, and live refresh.

A live page names the state that it shows. Its poll sends back that state's fingerprint, and is
answered with 204, before anything is read or rendered, for as long as the two agree.
"""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec

from django import shortcuts
from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.views.decorators.http import require_http_methods

from approvals.policy.controls import Stop
from approvals.stops import emergency
from console.http.pages import errors
from console.http.pages.forms import PageForm, QueryForm
from ledger.access.actors import Actor, May, actor_for, everyone
from ledger.errors import Refusal
from ledger.format.events import Damaged
from ledger.models import Account, Agent
from ledger.store import clock
from workers.attention.items import Board
from workers.attention.sources import Kind, Section
from workers.models import Process

P = ParamSpec("P")
Context = dict[str, Any]


@dataclass(frozen=True)
class Done:
    """What a form achieved, and where to follow it."""

    message: str
    url: str
    task: str = ""
    """The address of the task that it was done to, if `url` leads elsewhere."""


class PageRequest:
    def __init__(self, request: HttpRequest, actor: Actor) -> None:
        self.request, self.actor = request, actor
        self.is_htmx = bool(getattr(request, "htmx", False))
        self.sees_anything = bool(actor.agents(May.SEE))
        self._refusal: Refusal | None = None

    @functools.cached_property
    def served(self) -> frozenset[str]:
        """The agents that have a live worker."""
        return frozenset().union(*Process.alive("worker").values_list("agents", flat=True))

    @functools.cached_property
    def people(self) -> list[Actor]:
        return everyone()

    @functools.cached_property
    def board(self) -> Board:
        return Board(self.actor, self.served)

    @functools.cached_property
    def needs(self) -> dict[tuple[Section, Kind], int]:
        return self.board.counts("mine")

    @functools.cached_property
    def _frame(self) -> Context:
        return {
            "roles": sorted(self.actor.grants),
            "sees_anything": self.sees_anything,
            "may": {ability.name.lower(): self.actor.may(ability) for ability in May},
            "may_stop": bool(self.actor.agents(May.STOP)),
            "stops": self._stops(),
            "audits": bool(self.actor.agents(May.AUDIT)),
            "alarms": self.board.alarms,
            "count": sum(self.needs.values()),
            "no_watchdog": not Process.alive("watchdog").exists(),
        }

    def _stops(self) -> list[Stop] | None:
        """None if they cannot be read. Error pages have the frame too, so it must not raise."""
        try:
            return emergency.visible(self.actor)
        except Damaged:
            return None

    def agents(self, ability: May = May.SEE) -> list[str]:
        """Any ability but seeing needs an agent that has been published."""
        rows = Agent.objects.all() if ability is May.SEE else Agent.objects.exclude(definition=None)
        names = rows.order_by("name").values_list("name", flat=True)
        return [name for name in names if self.actor.may(ability, name)]

    @property
    def action(self) -> str:
        """The button that was pressed, on a page that has several."""
        return self.request.POST.get("action", "")

    def read(self, form: type[PageForm], *args: Any) -> dict[str, Any]:
        """Parse the POST, or the query string for a `QueryForm`. Raises `Invalid`."""
        data = self.request.GET if issubclass(form, QueryForm) else self.request.POST
        return form(data, *args).read()

    def field(self, name: str) -> str:
        return self.request.POST.get(name, "").replace("\r\n", "\n")

    def submit(self, act: Callable[[], Done | None]) -> HttpResponse | None:
        """Act on a POST. None means show the page, which then carries any refusal."""
        if self.request.method != "POST":
            return None
        try:
            done = act()
        except Refusal as refusal:
            self._refusal = refusal
            return None
        if done is None:
            return None
        messages.success(self.request, done.message, extra_tags=done.task)
        return HttpResponseRedirect(done.url, status=303)

    def render(self, template: str, context: Context, status: int = 200) -> HttpResponse:
        shared = {"frame": self._frame, "now": clock.now(), "refusal": self._refusal}
        shared["form"] = self.request.POST
        if self._refusal:
            shared["typed"] = errors.typed(self.request)
            status = self._refusal.status
        return shortcuts.render(self.request, template, shared | context, status=status)

    def live(self, template: str, state: object, context: Callable[[], Context]) -> HttpResponse:
        """`state` must have a stable repr, which differs whenever the page would."""
        grants = sorted((role, sorted(agents)) for role, agents in self.actor.grants.items())
        shown = repr((state, self._frame, grants, sorted(self.actor.groups), sorted(self.served)))
        version = hashlib.sha256(shown.encode()).hexdigest()[:16]
        if self.request.method == "GET" and self.request.headers.get("X-Shown") == version:
            return HttpResponse(status=204)
        return self.render(template, {"version": version, **context()})


def page_view(
    *, form: bool = False, needs_role: bool = False
) -> Callable[[Callable[Concatenate[PageRequest, P], HttpResponse]], Callable[..., HttpResponse]]:
    """A view for people who are signed in. Only one with a `form` takes POST."""

    def decorate(
        view: Callable[Concatenate[PageRequest, P], HttpResponse],
    ) -> Callable[..., HttpResponse]:
        @require_http_methods(["GET", "HEAD", "POST"] if form else ["GET", "HEAD"])
        @functools.wraps(view)
        def respond(request: HttpRequest, /, *args: P.args, **kwargs: P.kwargs) -> HttpResponse:
            if not isinstance(request.user, Account):
                return _ask_to_sign_in(request)
            page = PageRequest(request, actor_for(request.user))
            if needs_role and not page.sees_anything:
                return page.render("no_role.html", {}, status=403)
            try:
                return view(page, *args, **kwargs)
            except (Refusal, Damaged) as error:
                problem = errors.explain(error)
                context = {"problem": problem, "typed": errors.typed(request)}
                return page.render("errors/framed.html", context, problem.status)

        return respond

    return decorate


def _ask_to_sign_in(request: HttpRequest) -> HttpResponse:
    if getattr(request, "htmx", False):
        return HttpResponse(status=401)  # A redirect would be followed, and swapped in.
    if request.method == "POST":
        return errors.respond(request, errors.SIGNED_OUT)
    return redirect_to_login(request.get_full_path())
