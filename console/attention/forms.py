from typing import get_args

from django.utils.http import url_has_allowed_host_and_scheme

from console.http.pages.forms import ListField, QueryForm, ReasonForm, TextField, choice
from workers.attention.items import KINDS
from workers.attention.sources import Section


class BoardQuery(QueryForm):
    section = choice("section", get_args(Section))
    kind = choice("kind", KINDS)
    after = TextField()


class CloseManyForm(ReasonForm):
    kind = TextField()
    subject = ListField()


class ItemForm(ReasonForm):
    note = TextField()
    back = TextField()

    def clean_back(self) -> str:
        """Drop an address that leads off this site."""
        back: str = self.cleaned_data["back"]
        return back if back.startswith("/") and url_has_allowed_host_and_scheme(back, None) else ""
