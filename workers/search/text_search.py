"""Finds tasks by whatever a person pastes into the search box, or a program gives as `q`.

Ids and labels find any task that the actor sees. Everything else comes from payloads, so it finds
only tasks whose payloads the actor may read, and none that is erased.
"""

import re
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.db.models.lookups import IsNull

from ledger.access.actors import Actor, May
from ledger.errors import Invalid
from ledger.models import Account, Approval, Intent, Question, Signal, Tag, Task
from ledger.store import cases
from ledger.store.queries.search import with_forks
from workers.actions.starting import derived_id
from workers.engine.intents import business_keys
from workers.names import owners
from workers.search import task_search, word_index

LONGEST = 1000

_ID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_START_OF_ID = re.compile(r"[0-9a-f]{8,31}")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_QUOTES = "\"'`\u2018\u2019\u201c\u201d"
_MOST_HITS = 1000
_NEWEST, _FREQUENT = 1000, 20
"""A word or a label is frequent if at least 20 of the newest 1,000 tasks have it."""


@dataclass(frozen=True)
class Found:
    rows: QuerySet[Task]
    behind: bool = False
    """Whether more may match, among tasks whose words are not indexed yet."""


def find(actor: Actor, pasted: str | None, *, counting: bool = False) -> Found:
    """The visible tasks that match the text, or all of them if there is none.

    The query is made for reading a page of them, or the unfinished ones. With `counting`, it is
    made for going through them all. The tasks are the same either way.
    """
    visible = actor.visible(Task)
    if pasted is None:
        return Found(visible)
    task_search.check_text("q", pasted)
    if len(pasted) > LONGEST:
        message = f"A search takes up to {LONGEST:,} characters, and this has {len(pasted):,}."
        raise Invalid("invalid_parameter", f"{message} Give a few words, or an id.")
    tidy = _INVISIBLE.sub("", pasted).strip().strip(_QUOTES).strip()
    spellings = {text for text in (pasted, pasted.strip(), tidy, tidy.lstrip("#")) if text}
    ids, wanted, behind = _by_id("".join(tidy.lower().split())), Q(), False

    if reads_payloads(actor):
        readable = Task.objects.filter(actor.readable())
        by_word = word_index.matches(tidy, readable)
        named = Tag.objects.filter(kind="subject", value=cases.tag("subject", tidy))
        hits = {*by_word.tasks, *_by_key(spellings), *named.values_list("task", flat=True)}
        kept = readable.filter(erased_at=None).values_list("id", flat=True)
        own = set(kept.filter(id__in=hits))
        ids += [*own, *kept.filter(id__in=set(with_forks(own)) - own)]
        behind = by_word.behind
        if by_word.more is not None:
            wanted = actor.readable() & _has_one_of(by_word.more, counting)

    labels = [cases.tag("label", text) for text in spellings]
    labelled = Tag.objects.filter(kind="label", value__in=labels)
    listed = list(labelled.values_list("task", flat=True)[: word_index.MOST_LISTED + 1])
    if len(listed) <= word_index.MOST_LISTED:
        ids += listed
    else:
        wanted |= _has_one_of(labelled, counting)
    return Found(visible.filter(Q(id__in=set(ids)) | wanted), behind)


def _has_one_of(rows: QuerySet[Any], counting: bool) -> Q:
    """A condition for the tasks that have one of these rows, which are too many to list.

    Given EXISTS, PostgreSQL often reads all of the rows first, and that takes longer as the ledger
    grows. If matches are frequent, looking up one task after another fills a page at once. A
    subquery with a LIMIT makes it do that.
    """
    own = rows.filter(task=OuterRef("id"))
    looked_up = Q(IsNull(Subquery(own.values("task")[:1]), False))
    newest = Task.objects.order_by("-created_at", "-id").values("id")[:_NEWEST]
    sample = Task.objects.filter(looked_up, id__in=newest)[:_FREQUENT]
    return looked_up if not counting and sample.count() == _FREQUENT else Q(Exists(own))


def reads_payloads(actor: Actor) -> bool:
    """Whether the actor may read the payloads of any task, and so search by them."""
    return bool(actor.agents(May.READ) | actor.agents(May.START))


def _by_id(text: str) -> list[UUID]:
    if whole := _ID.search(text):
        first = last = UUID(whole[0])
    elif _START_OF_ID.fullmatch(start := text.removeprefix("#").replace("-", "")):
        first, last = task_search.starting_with(start)
    else:
        return []
    found = Task.objects.filter(id__range=(first, last)).values_list("id", flat=True)
    others = (
        model.objects.filter(id__range=(first, last)).values_list("task")
        for model in (Intent, Approval, Question)
    )
    return list(found.union(*others)[:_MOST_HITS])


def _by_key(spellings: set[str]) -> QuerySet[Tag, UUID]:
    """Keys are stored hashed together with a tool or an account, so each of those is tried."""
    senders = Q(tokens__isnull=False) | Q(user_permissions__codename="service")
    holders = Account.objects.filter(senders).values_list("id", flat=True).distinct()
    sent = [(Actor(f"user:{id}"), key) for id in holders for key in spellings]
    spaces = {*task_search.tools(), *owners.key_spaces()}
    stored = {form for key in spellings for form in business_keys.spellings(key)}
    business = [business_keys.keyed_hash(space, key) for space in spaces for key in stored]
    keyed = Tag.objects.filter(kind="key", value__in=[cases.tag("key", key) for key in spellings])
    receipts = [derived_id("signal", *pair) for pair in sent]
    return keyed.values_list("task", flat=True).union(
        Intent.objects.filter(key__in=business).values_list("task"),
        Task.objects.filter(id__in=[derived_id("task", *pair) for pair in sent]).values_list("id"),
        Signal.objects.filter(receipt__in=receipts).values_list("task"),
    )
