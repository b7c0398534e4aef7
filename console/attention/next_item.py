"""Where a person goes once they have decided something."""

from django.urls import reverse

from console.http.pages.page import Done, PageRequest
from ledger.models import Approval, Question
from workers.attention import handling
from workers.attention.items import Item
from workers.attention.sources import Kind

_LOOKED_AT = 20


def to_next(page: PageRequest, message: str, kind: Kind, decided: Approval | Question) -> Done:
    """To the next in their inbox that nobody else has claimed, or else to the task.

    Those that they passed over come round again only after the rest.
    """
    task = reverse("task", args=[decided.task])
    here = Item(kind, str(decided.id), "mine", decided.created_at, decided)
    for after in (here.cursor, None):
        waiting = page.board.oldest("mine", [kind], _LOOKED_AT, after)
        for item, handled in zip(waiting, handling.of(waiting), strict=True):
            if handled.claimant in (None, page.actor.id):
                url = reverse(kind, args=[item.subject])
                return Done(f"{message} This is the next one.", url, task=task)
    return Done(message, task)
