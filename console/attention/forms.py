from typing import get_args

from console.http.pages.addresses import local_path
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
        return local_path(self.cleaned_data["back"])
