from django import forms
from django.http import QueryDict

from console.http.pages.forms import (
    IdField,
    NumberField,
    PageForm,
    QueryForm,
    TextField,
    reason_field,
    select,
)

_NOT_A_VERSION = "{value!r} is not the number of a version. Open the editor from Policy."


class VersionPageQuery(QueryForm):
    window = TextField()


class EditorQuery(QueryForm):
    def __init__(self, query: QueryDict) -> None:
        super().__init__(query)
        self.fields["from"] = NumberField("invalid_version", _NOT_A_VERSION, required=False)


class DraftForm(PageForm):
    """A draft is stored nowhere but in this form. `based_on` is the version that it began from."""

    policy = TextField()
    based_on = TextField()
    previewed = TextField()
    file = forms.FileField(required=False, allow_empty_file=True)


class ApplyForm(PageForm):
    based_on = NumberField("invalid_version", _NOT_A_VERSION)


class EngageForm(PageForm):
    agent = select("Agent", empty_value=None)
    tool = select("Tool", "Every tool", empty_value=None)
    reason = reason_field()


class LiftForm(PageForm):
    reason = TextField("Why it can go on", "optional")
    stop = IdField("stop_required", "The form names no stop. Send it again from here.")
