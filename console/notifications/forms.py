from typing import Any, get_args

from django import forms

from console.http.pages.forms import IdField, ListField, PageForm, QueryForm, TextField, choice
from console.http.pages.listing import ALL
from console.notifications.models import DeliveryStatus
from console.notifications.webhooks import Choices

STATUSES = (ALL, *get_args(DeliveryStatus))
_NO_DELIVERY = "That names no delivery. Load the page again."


class DeliveriesQuery(QueryForm):
    status = choice("status", STATUSES)
    after = IdField("invalid_field", _NO_DELIVERY, required=False)


class RetryForm(PageForm):
    retry = IdField("invalid_field", _NO_DELIVERY)


class WebhookForm(PageForm):
    url = TextField()
    name = TextField()
    format = TextField()
    agents = ListField()
    kinds = ListField()
    enabled = forms.BooleanField(required=False)
    summaries = forms.BooleanField(required=False)

    def clean(self) -> dict[str, Any]:
        sent = self.cleaned_data
        agents, kinds = sent["agents"] or None, sent["kinds"] or None
        choices = Choices(
            sent["name"], sent["format"], agents, kinds, sent["enabled"], sent["summaries"]
        )
        return {"url": sent["url"], "choices": choices}
