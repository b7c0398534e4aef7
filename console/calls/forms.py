from typing import get_args
from uuid import UUID

from django import forms

from console.http.pages.forms import (
    ListField,
    NumberField,
    OneOfField,
    ReasonForm,
    TextField,
    choice,
)
from console.http.pages.listing import ListQuery
from counterfoil import UnreadableValue, codec
from ledger.errors import Invalid
from ledger.format.facts import Verdict
from workers.actions.settling import Action, SelectedCall


class CallListQuery(ListQuery):
    tool = TextField()


class VerdictForm(ReasonForm):
    """It names the attempt that was shown, so a verdict never applies to a later one."""

    verdict = OneOfField("verdict_required", "Choose one of the three verdicts.", get_args(Verdict))
    attempt = NumberField("attempt_required", "The form names no attempt. Send it again from here.")
    result = TextField()


class BulkVerdictForm(ReasonForm):
    """It names the ticked calls, or else has `all` and the list's filters."""

    action = choice("action", get_args(Action), required=True)
    all = forms.BooleanField(required=False)
    agent = TextField()
    tool = TextField()
    call = ListField()
    confirm = forms.BooleanField(required=False)

    def clean_call(self) -> list[SelectedCall]:
        """Each value is a call's id and the number of its latest attempt."""
        ticked = [value.partition(" ") for value in dict.fromkeys(self.cleaned_data["call"])]
        if not (ticked or self.cleaned_data["all"]):
            message = "No call was chosen. Go back and tick at least one."
            raise forms.ValidationError(message, "nothing_chosen")
        try:
            return [SelectedCall(UUID(id), int(attempt)) for id, _, attempt in ticked]
        except ValueError:
            raise forms.ValidationError("The form names no call. Choose them again.") from None

    def typed_result(self, call: SelectedCall) -> str:
        return str(TextField().clean(self.data.get(f"result {call.id}")))


def parse_result(shape: str | None, typed: str) -> object:
    """Parse the result that a person typed. `shape` is None if the tool returns nothing."""
    if not typed.strip():
        if shape is None:
            return None
        raise Invalid("result_required", "Give the result as JSON, or null if there is none.")
    try:
        return codec.parse_json(typed)
    except UnreadableValue as error:
        raise Invalid("invalid_result", str(error)) from None
