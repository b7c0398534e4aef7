"""Where notifications go, and what became of each.

A webhook's secret is shown once, in the reply to the form that made it.
"""

from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.http import HttpResponse
from django.urls import reverse

from console.http.pages import listing, replies
from console.http.pages.forms import labelled
from console.http.pages.page import Context, Done, PageRequest, page_view
from console.notifications import deliveries, forms, summaries, webhooks
from console.notifications.models import Webhook
from console.notifications.webhooks import Choices
from ledger.access.actors import May
from ledger.errors import Invalid, Refusal
from ledger.models import Account, Agent


@page_view(form=True)
def index(page: PageRequest) -> HttpResponse:
    hooks = list(webhooks.visible(page.actor))
    if done := page.submit(lambda: _act(page)):
        return done
    asked = page.read(forms.DeliveriesQuery)
    status = asked.get("status", listing.ALL)
    rows = deliveries.visible(page.actor).order_by("-created_at", "-id")
    if status != listing.ALL:
        rows = rows.filter(status=status)
    if "after" in asked:
        last = deliveries.get(page.actor, asked["after"])
        at = last.created_at
        rows = rows.filter(Q(created_at__lt=at) | Q(id__lt=last.id), created_at__lte=at)
    found = list(rows[: listing.PAGE + 1])
    failing = list(deliveries.failing().select_related("webhook", "account").order_by("receiver"))
    people = Account.objects.filter(is_active=True).exclude(email="").count()
    context = {
        "mail": settings.MAIL_SERVER,
        "mail_summaries": (in_mail := summaries.are_in_mail()),
        "people": people,
        "webhooks": hooks,
        "failing": failing,
        "failing_ids": {delivery.receiver for delivery in failing},
        "rows": found[: listing.PAGE],
        "next": found[listing.PAGE - 1].id if len(found) > listing.PAGE else None,
        "asked": asked,
        "status": status,
        "statuses": forms.STATUSES,
    }
    state = (people, in_mail, [listing.columns(row) for row in (*hooks, *failing, *found)])
    return page.live("notifications/overview.html", state, lambda: context)


def _act(page: PageRequest) -> Done:
    if page.action == "test_mail":
        deliveries.test_mail(page.actor)
        return Done("A test mail to you is queued.", reverse("notifications"))
    if page.action == "include_summaries":
        summaries.set_in_mail(page.actor, True)
        return Done("Mail about a call includes its summary.", reverse("notifications"))
    if page.action == "omit_summaries":
        summaries.set_in_mail(page.actor, False)
        return Done("Mail leaves out calls' summaries.", reverse("notifications"))
    delivery = deliveries.retry(page.actor, page.read(forms.RetryForm)["retry"])
    return Done(f"Trying {delivery.receiver_name} again.", page.request.get_full_path())


@page_view(form=True)
def new_webhook(page: PageRequest) -> HttpResponse:
    page.actor.require(May.ADMINISTER)
    if not page.is_post:
        return _webhook_page(page, None)
    form = page.read(forms.WebhookForm)
    try:
        return _secret_page(page, *webhooks.add(page.actor, form["url"], form["choices"]))
    except Refusal as refusal:
        page.refusal = refusal
        return _webhook_page(page, None)


@page_view(form=True)
def webhook(page: PageRequest, id: UUID) -> HttpResponse:
    webhooks.get(page.actor, id)
    if page.action == "rekey":
        try:
            with transaction.atomic():
                _locked_as_seen(page, id)
                rekeyed = webhooks.rekey(page.actor, id)
            return _secret_page(page, *rekeyed)
        except Refusal as refusal:
            page.refusal = refusal
    elif done := page.submit(lambda: _act_on_webhook(page, id)):
        return done
    return _webhook_page(page, webhooks.get(page.actor, id))


@transaction.atomic
def _act_on_webhook(page: PageRequest, id: UUID) -> Done:
    back = reverse("notifications")
    match page.action:
        case "save":
            _locked_as_seen(page, id)
            form = page.read(forms.WebhookForm)
            url = form["url"].strip() or None
            saved = webhooks.change(page.actor, id, url, **vars(form["choices"]))
            return Done(f"Webhook {saved.name} is saved.", back)
        case "test":
            delivery = deliveries.test_webhook(page.actor, id)
            return Done(f"A test message to {delivery.receiver_name} is queued.", back)
        case "remove":
            _locked_as_seen(page, id)
            return Done(f"Webhook {webhooks.remove(page.actor, id).name} is removed.", back)
    raise Invalid("unknown_action", "Choose to save, test or remove the webhook.")


def _seen(hook: Webhook) -> Context:
    return vars(Choices.of(hook)) | {"endpoint": hook.commitment}


def _locked_as_seen(page: PageRequest, id: UUID) -> None:
    hook = webhooks.locked(page.actor, id)
    page.require_unchanged(f"Webhook {hook.name}", _seen(hook))


def _webhook_page(page: PageRequest, hook: Webhook | None) -> HttpResponse:
    initial = vars(Choices.of(hook) if hook else Choices(name=""))
    agents = Agent.objects.order_by("name").values_list("name", flat=True)
    buttons = ["save"] if hook else []  # The page of a new webhook has no other form.
    form = page.form(forms.WebhookForm, *buttons, initial=initial, choices={"agents": agents})
    if hook:
        kept = f"leave it empty to keep the one at {hook.host or 'an unreadable address'}"
        form.fields["url"].label = labelled("URL", kept)
    return page.render(
        "notifications/webhook.html", {"webhook": hook, "form": form, "seen": hook and _seen(hook)}
    )


def _secret_page(page: PageRequest, hook: Webhook, secret: str) -> HttpResponse:
    response = page.render("notifications/secret.html", {"webhook": hook, "secret": secret})
    return replies.shown_once(response, reverse("webhook", args=[hook.id]))
