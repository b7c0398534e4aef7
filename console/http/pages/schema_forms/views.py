"""Tells a page how a field would read what is being typed, so that there is only one parser."""

from django import forms
from django.core import signing
from django.http import HttpResponse, JsonResponse, QueryDict

from console.http.pages.page import PageRequest, page_view
from console.http.pages.schema_forms import SchemaForm
from console.http.pages.schema_forms.fields import SIGNER_SALT, TypedField
from counterfoil import codec
from ledger.errors import Invalid


@page_view(form=True)
def reading(page: PageRequest) -> HttpResponse:
    """It is a POST to keep the text out of logs. It changes nothing."""
    sent: QueryDict = page.request.POST
    try:
        # The signature keeps out schemas of the sender's own, whose patterns could run for ever.
        schema = signing.Signer(salt=SIGNER_SALT).unsign_object(sent.get("schema", ""))
    except signing.BadSignature:
        raise Invalid("invalid_field", "That is no field of a form. Load the page again.") from None
    typed = SchemaForm(codec.decode(schema.encode()), sent, "value")["value"]
    assert isinstance(typed.field, TypedField)
    try:
        return JsonResponse({"words": typed.field.reading(typed.data), "is_error": False})
    except forms.ValidationError as error:
        return JsonResponse({"words": " ".join(error.messages), "is_error": True})
