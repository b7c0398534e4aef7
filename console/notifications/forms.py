from typing import Any, get_args

from django import forms

from console.http.pages.forms import (
    VERBATIM,
    IdField,
    ListField,
    PageForm,
    QueryForm,
    RadioCards,
    TextField,
    card,
    choice,
    labelled,
)
from console.http.pages.listing import ALL
from console.notifications.kinds import KINDS
from console.notifications.models import DeliveryStatus
from console.notifications.webhooks import Choices

STATUSES = (ALL, *get_args(DeliveryStatus))
_NO_DELIVERY = "That names no delivery. Load the page again."
_FORMATS = {
    "standard": card(
        "Standard", "JSON for a service of your own, signed as Standard Webhooks specifies."
    ),
    "slack": card(
        "Slack", "A chat message, for an incoming webhook of Slack or a compatible service."
    ),
}


class DeliveriesQuery(QueryForm):
    status = choice("status", STATUSES)
    after = IdField("invalid_field", _NO_DELIVERY, required=False)


class RetryForm(PageForm):
    retry = IdField("invalid_field", _NO_DELIVERY)


class WebhookForm(PageForm):
    name = TextField("Name", maxlength=100, required=True)
    url = TextField(
        "URL", "stored encrypted; only its host is shown again", inputmode="url", **VERBATIM
    )
    format = TextField("Format", widget=RadioCards(choices=list(_FORMATS.items())))
    enabled = forms.BooleanField(label="Send notifications to it", required=False)
    summaries = forms.BooleanField(
        label="Include each call's one-line summary",
        help_text="A message then says what is asked, such as “Refund 250.00 of order 1042”. "
        "Everyone who reads the receiver sees it, whatever their role here, and an erasure cannot "
        "reach a message that has been sent.",
        required=False,
    )
    kinds = ListField(
        label=labelled("Kinds", "tick none for every kind but completed tasks"),
        widget=forms.CheckboxSelectMultiple(choices=[(k.name, k.label) for k in KINDS.values()]),
    )
    agents = ListField(
        label=labelled("Agents", "tick none for every agent and the ledger itself"),
        widget=forms.CheckboxSelectMultiple,
    )

    def clean(self) -> dict[str, Any]:
        sent = self.cleaned_data
        agents, kinds = sent["agents"] or None, sent["kinds"] or None
        choices = Choices(
            sent["name"], sent["format"], agents, kinds, sent["enabled"], sent["summaries"]
        )
        return {"url": sent["url"], "choices": choices}
