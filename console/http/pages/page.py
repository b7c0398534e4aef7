"""The `page_view` decorator, and the `PageRequest` that it gives to each view.

A refused form is shown again on its own page, with the refusal and with what was typed.

A live page polls its own address. The view names the state that the page shows, and the page
carries a hash of that state. While a poll sends the current hash, it gets 204, and the expensive
part of the view does not run. Otherwise it gets the whole page, which `console.js` merges in.
"""

import functools
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, TypeVar
from uuid import UUID

from django import shortcuts
from django.contrib.auth.views import redirect_to_login
from django.db import connection
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.views.decorators.http import require_http_methods

from approvals.policy.controls import Stop
from approvals.stops import emergency
from console.http.pages import confirmations, errors, text, versions
from console.http.pages.forms import PageForm, QueryForm
from ledger import statements
from ledger.access.actors import Actor, May, actor_for, everyone
from ledger.errors import Conflict, Refusal
from ledger.format.events import Damaged
from ledger.models import Account, Agent
from ledger.store import clock
from ledger.store.preconditions import Precondition
from workers.attention.items import Board
from workers.attention.sources import Kind, Section
from workers.models import Process

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=PageForm)
Context = dict[str, Any]


@dataclass(frozen=True)
class Done:
    """The result of an accepted form: a message to flash, and the address to redirect to."""

    message: str
    url: str
    task: UUID | None = None  # The task that was acted on. Its case is named with the message.
    quoted: confirmations.Quoted | None = None  # A payload of it that says what was decided.


class PageRequest:
    def __init__(self, request: HttpRequest, actor: Actor) -> None:
        self.request, self.actor = request, actor
        self.is_post = request.method == "POST"
        self.is_htmx = bool(getattr(request, "htmx", False))
        self.sees_anything = bool(actor.agents(May.SEE))
        self.refusal: Refusal | None = None
        self._changed: dict[str, object] = {}  # What the page did not show as it is now.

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
    def my_counts(self) -> dict[tuple[Section, Kind], int]:
        return self.board.counts("mine")

    @functools.cached_property
    def _frame(self) -> Context:
        """What `frame.html` shows around every page."""
        return {
            "roles": sorted(self.actor.grants),
            "sees_anything": self.sees_anything,
            "may": {ability.name.lower(): self.actor.may(ability) for ability in May},
            "may_match": self.actor.may(May.MATCH, statements.AGENT),
            "may_stop": bool(self.actor.agents(May.STOP)),
            "stops": self._stops(),
            "audits": bool(self.actor.agents(May.AUDIT)),
            "alarms": self.board.alarms,
            "count": sum(self.my_counts.values()),
            "no_watchdog": not Process.alive("watchdog").exists(),
        }

    def _stops(self) -> list[Stop] | None:
        """Return None if the stops cannot be read, because error pages have the frame too."""
        try:
            return emergency.visible(self.actor)
        except Damaged:
            return None

    def agents(self, ability: May = May.SEE) -> list[str]:
        """Name the agents on which the actor has `ability`. Only seeing covers unpublished ones."""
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

    def form(
        self,
        form: type[F],
        *actions: str,
        about: Mapping[str, object] | None = None,
        **options: Any,
    ) -> F:
        """Make a form for a template. It holds what was typed, if it is the one that was sent.

        On a page with several forms, `actions` names this one's buttons. If each row of a list has
        a copy, `about` gives the hidden values that tell this copy from the others.
        """
        sent, about = self.request.POST, about or {}
        is_sent = self.is_post and (not actions or self.action in actions)
        is_sent &= all(sent.get(name) == str(value) for name, value in about.items())
        options.setdefault("auto_id", "-".join(["%s", *map(str, about.values())]))
        if not (is_sent and self._changed):
            return form(sent if is_sent else None, **options)
        made = form(versions.merged(sent, self._changed), **options)
        for name in self._changed.keys() & made.fields.keys():
            value = ", ".join(versions.as_sent(self._changed[name])) or "not set"
            made.fields[name].help_text = text.prose(f"Someone changed this. It is now {value}.")
        return made

    def unchanged(
        self, subject: str, describe: Callable[[T], Mapping[str, object]]
    ) -> Precondition[T]:
        """Make the precondition that the page showed a thing as `describe` finds it now.

        Give it to the action, which checks it as part of its commit. `subject` begins the message.
        """

        def check(now: T) -> None:
            self._changed = versions.changed(self.request.POST, describe(now))
            if self._changed:
                raise Conflict(
                    "stale_preview",
                    f"{subject} changed after you opened this page, so nothing was done. Look at "
                    "it as it is now, and send the form again if you still mean to.",
                )

        return check

    def require_unchanged(self, subject: str, now: Mapping[str, object]) -> None:
        """Check the same precondition at once, in a transaction that holds the action's lock."""
        assert connection.in_atomic_block, "Without a lock, it could change before the action."
        self.unchanged(subject, lambda _: now)(None)

    def submit(self, act: Callable[[], Done | None]) -> HttpResponse | None:
        """Call `act` for a POST. Return its redirect, or None if the page is to be rendered."""
        if not self.is_post:
            return None
        try:
            done = act()
        except Refusal as refusal:
            self.refusal = refusal
            return None
        if done is None:
            return None
        confirmations.add(self.request, done.message, done.task, done.quoted)
        return HttpResponseRedirect(done.url, status=303)

    def render(self, template: str, context: Context, status: int = 200) -> HttpResponse:
        shared = {"frame": self._frame, "now": clock.now(), "refusal": self.refusal}
        shared["posted"] = self.request.POST
        shared["confirmations"] = lambda: confirmations.take(self.request, self.actor)
        if self.refusal:
            shared["typed"] = errors.typed(self.request)
            status = self.refusal.status
        return shortcuts.render(self.request, template, shared | context, status=status)

    def live(self, template: str, state: object, context: Callable[[], Context]) -> HttpResponse:
        """Render a live page. The repr of `state` must change when, and only when, it would."""
        grants = sorted((role, sorted(agents)) for role, agents in self.actor.grants.items())
        shown = repr((state, self._frame, grants, sorted(self.actor.groups), sorted(self.served)))
        version = hashlib.sha256(shown.encode()).hexdigest()[:16]
        if self.request.method == "GET" and self.request.headers.get("X-Shown") == version:
            return HttpResponse(status=204)
        return self.render(template, {"version": version, **context()})


def page_view(
    *, form: bool = False, needs_role: bool = False
) -> Callable[[Callable[Concatenate[PageRequest, P], HttpResponse]], Callable[..., HttpResponse]]:
    """Require a sign-in, and turn refusals into error pages. `form` allows POST."""

    def decorate(
        view: Callable[Concatenate[PageRequest, P], HttpResponse],
    ) -> Callable[..., HttpResponse]:
        @require_http_methods(["GET", "HEAD", "POST"] if form else ["GET", "HEAD"])
        @functools.wraps(view)
        def respond(request: HttpRequest, /, *args: P.args, **kwargs: P.kwargs) -> HttpResponse:
            if not isinstance(request.user, Account):
                sign_in = redirect_to_login(request.get_full_path())
                return errors.send_elsewhere(request, sign_in, errors.SIGNED_OUT)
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


def why_not(check: Callable[[], object]) -> str:
    """Return the message with which `check` refuses, or "" if it passes."""
    try:
        check()
    except Refusal as refusal:
        return str(refusal)
    return ""
