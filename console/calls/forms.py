from collections.abc import Mapping
from typing import get_args
from uuid import UUID

from django import forms
from django.http import QueryDict

from console.http.pages.forms import (
    ListField,
    NumberField,
    OneOfField,
    PageForm,
    RadioCards,
    TextField,
    card,
    choice,
    reason_field,
)
from console.http.pages.listing import ListQuery
from console.http.pages.schema_forms import SchemaForm
from console.http.pages.schema_forms.building import MOST_CONTROLS
from console.http.pages.schema_forms.fields import ABSENT
from ledger.format.facts import Verdict
from ledger.format.state import IntentState, State
from ledger.models import Definition, Intent
from workers.actions.settling import Action, SelectedCall


class CallListQuery(ListQuery):
    tool = TextField()
    since = TextField()
    until = TextField()


class AcknowledgeForm(PageForm):
    reason = reason_field(label="What you did")


class ReversalForm(PageForm):
    reason = reason_field("how you know; kept in the ledger")


class VerdictForm(PageForm):
    """It names the attempt that was shown, so a verdict never applies to a later one."""

    verdict = OneOfField(
        "verdict_required",
        "Choose one of the three verdicts.",
        get_args(Verdict),
        label="What does the target show?",
        widget=RadioCards,
    )
    reason = reason_field("what you checked; kept in the ledger")
    attempt = NumberField("attempt_required", "The form names no attempt. Send it again from here.")

    def offer(self, state: State, intent: IntentState, *, has_result: bool) -> None:
        """Say what each verdict would do now, and disable one that would be refused."""
        if state.task.ended:
            fate = f"the task is {state.task.ended}"
        elif state.task.unwinding:
            why = "cancelled" if state.task.unwinding == "cancelled" else "undone after a failure"
            fate = f"the task is being {why}"
        else:
            fate = "the task no longer waits for it"
        freed = ", and its business key is freed" if intent.key else ""
        if not state.wants(intent):
            happened = f"It is recorded. The agent does not go on, since {fate}."
            if not (state.task.ended or state.task.unwinding):
                happened = f"It is recorded, though {fate}."
            retry, fail = f"Not possible, since {fate}.", f"The call is closed as failed{freed}."
        else:
            given = " with the result that you give" if has_result else ""
            approval = ", after a fresh approval" if intent.gate else ""
            happened = "The undoing goes on." if intent.undoes else f"The agent goes on{given}."
            retry = f"The same call is sent again{approval}. If it did happen, it may happen twice."
            told = "The undoing fails" if intent.undoes else "The agent gets an error"
            fail = f"{told} with your reason{freed}."
        if intent.attempts_in("succeeded"):
            fail = "Another attempt succeeded, so its result stands."
            retry = f"Nothing is sent. {fail}" if state.wants(intent) else retry
        cards = self.fields["verdict"].widget
        cards.unavailable = [] if state.wants(intent) else ["retry"]
        cards.choices = [
            ("happened", card("It happened", f"Nothing is sent. {happened}")),
            ("retry", card("It did not happen: run it again", retry)),
            ("fail", card("It did not happen: fail it", f"Nothing is sent. {fail}")),
        ]


class BulkVerdictForm(PageForm):
    """It names the ticked calls, or else has `all` and the list's filters."""

    action = choice("action", get_args(Action), required=True)
    all = forms.BooleanField(required=False)
    agent = TextField()
    tool = TextField()
    since = TextField()
    until = TextField()
    call = ListField()
    reason = reason_field("what you checked; recorded on each call")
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


def result_forms(
    data: QueryDict, calls: Mapping[str, Intent], value: object = ABSENT
) -> dict[str, SchemaForm]:
    """Make a form, under each name, for the call's result. A tool that returns nothing has none."""
    tools = Definition.objects.filter(version__in={call.version for call in calls.values()})
    schemas = {tool.version: tool.document["result"] for tool in tools}
    share = MOST_CONTROLS // max(len(calls), 1)
    return {
        name: SchemaForm(
            schemas.get(call.version, {}), data, name, value=value, most_controls=share
        )
        for name, call in calls.items()
        if schemas.get(call.version) != {"type": "null"}
    }
