from typing import get_args

from console.http.pages.addresses import local_path
from console.http.pages.forms import ListField, PageForm, QueryForm, TextField, choice, reason_field
from workers.attention.items import KINDS
from workers.attention.sources import Section


class BoardQuery(QueryForm):
    section = choice("section", get_args(Section))
    kind = choice("kind", KINDS)
    after = TextField()


class CloseManyForm(PageForm):
    reason = TextField(
        "What you did about them", placeholder="What you did about them", required=True
    )
    kind = TextField()
    subject = ListField()


class ItemForm(PageForm):
    reason = reason_field(label="What you did")
    note = TextField("Note", rows=3, required=True)
    back = TextField()

    def clean_back(self) -> str:
        return local_path(self.cleaned_data["back"])
