"""The sample cases that people take part in, and the demo's accounts that play those people.

A case is played only by the run of the demo that created it. If that run is interrupted, the
remaining steps are left to the user.
"""

import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from uuid import UUID

from django import db
from django.contrib.auth.models import Group
from django.db.models import Q, QuerySet

from approvals import questions
from approvals.requests import votes
from ledger.access import accounts, groups
from ledger.access.actors import COMMAND_LINE, Actor, actor_for
from ledger.errors import NotFound, Refusal
from ledger.models import Approval, Question, Task
from workers import actions
from workers.actions import starting

GROUPS = ("buyers", "managers", "finance", "directors")
PEOPLE = {
    "editor": [],
    "supervisor": [],
    "buyer": ["buyers"],
    "manager": ["managers"],
    "finance": ["finance"],
}
WRITER, FOREMAN = "writer@example.org", "foreman@example.org"
LONGEST_PLAY = 120

ScriptedAct = Callable[[UUID], bool]
"""Acts on a task. It returns False if the task is not ready for that yet."""


def account(name: str, role: str, member_of: list[str]) -> Actor:
    try:
        return actor_for(accounts.find(name))
    except NotFound:
        return actor_for(accounts.add(COMMAND_LINE, name, [role], groups=member_of))


def add_groups() -> None:
    for name in GROUPS:
        if not Group.objects.filter(name__iexact=name).exists():
            groups.add(COMMAND_LINE, name)


def _person(who: str) -> Actor:
    return account(f"demo-{who}", "approver", PEOPLE[who])


def _family(task: UUID) -> QuerySet[Task]:
    """Return the task, and the tasks that it started."""
    return Task.objects.filter(Q(id=task) | Q(source=task))


def _vote(who: str, decide: Callable[[Actor, UUID, str, str], None], reason: str) -> ScriptedAct:
    def act(task: UUID) -> bool:
        if request := Approval.objects.filter(task__in=_family(task), status="pending").first():
            decide(_person(who), request.id, request.digest, reason)
        return request is not None

    return act


def _choose(task: UUID) -> bool:
    if question := Question.objects.filter(task__in=_family(task), status="pending").first():
        questions.answer(_person("buyer"), question.id, "south")
    return question is not None


@dataclass(frozen=True)
class Sample:
    agent: str
    input: dict[str, object]
    acts: tuple[ScriptedAct, ...]
    advice: str | None = None


def _article(
    slug: str, title: str, text: str, *acts: ScriptedAct, advice: str | None = None
) -> Sample:
    comments = ("Say how long a refund takes.", "Add whom to contact.")
    sent_back = (_vote("editor", votes.request_changes, comment) for comment in comments)
    input: dict[str, object] = {"slug": slug, "title": title, "text": text, "author": WRITER}
    return Sample("article", input, (*sent_back, *acts), advice)


def _purchase(
    name: str, part: str, count: int, *acts: ScriptedAct, advice: str | None = None
) -> Sample:
    input = {"requisition": name, "part": part, "quantity": count, "requested_by": FOREMAN}
    return Sample("inventory", input, acts, advice)


def _ticket(ticket: str, *acts: ScriptedAct, advice: str | None = None) -> Sample:
    return Sample("support", {"ticket": ticket}, acts, advice)


_MANAGER_APPROVES = _vote("manager", votes.approve, "The workshop needs them.")
_FINANCE_APPROVES = _vote("finance", votes.approve, "It is within the budget.")

SAMPLES = {
    "lost-parcels": _article(
        "lost-parcels",
        "When a parcel is lost",
        "If the carrier loses your parcel, we refund all of it.",
        _vote("editor", votes.approve, "Clear now."),
    ),
    "late-parcels": _article(
        "late-parcels",
        "When a parcel is late",
        "If your parcel comes after the promised day, we refund a tenth of it.",
        advice="Approvals: an article has been sent back twice. See what changed, and publish it.",
    ),
    "PR-1": _purchase("PR-1", "bearings", 240, _choose, _MANAGER_APPROVES, _FINANCE_APPROVES),
    "PR-2": _purchase(
        "PR-2",
        "belts",
        60,
        _choose,
        _MANAGER_APPROVES,
        advice="Access: join the group finance, then approve PR-2. Or cancel it to free its parts.",
    ),
    "PR-3": _purchase(
        "PR-3", "filters", 90, advice="Access: join the group buyers, then choose PR-3's quote."
    ),
    "1008": Sample("assistant", {"ticket": "1008", "question": "Where is my order?"}, ()),
    "1009": _ticket("1009", advice="Attention: answer the question about ticket 1009."),
    "1010": _ticket("1010", _vote("supervisor", votes.reject, "It was signed for at the door.")),
    "1011": _ticket("1011"),
    "1012": _ticket("1012"),
    "1013": _ticket(
        "1013",
        advice="Approvals: ticket 1013's refund needs a signed vote. Add a passkey, and sign.",
    ),
    "1002-again": _ticket("1002"),
}


def start(starter: Actor, also: dict[UUID, ScriptedAct]) -> list[str]:
    """Start the samples and return what is left to try. A thread plays the demo's accounts."""
    advice, plays = [], {task: [act] for task, act in also.items()}
    for name, sample in SAMPLES.items():
        # A home that an earlier release made may have this sample with another input.
        task = starting.derived_id("task", starter, key := f"demo-{name}")
        if task is None or not Task.objects.filter(id=task).exists():
            task, _ = actions.start(starter, sample.agent, sample.input, key)
            plays[task] = list(sample.acts)
        if sample.advice and _family(task).filter(ended=None).exists():
            advice.append(sample.advice)
    threading.Thread(target=_play, args=[plays], daemon=True).start()
    return advice


def _play(plays: dict[UUID, list[ScriptedAct]]) -> None:
    give_up = time.monotonic() + LONGEST_PLAY
    with contextlib.suppress(db.Error), contextlib.closing(db.connection):
        while any(plays.values()) and time.monotonic() < give_up:
            for task, acts in plays.items():
                try:
                    while acts and acts[0](task):
                        del acts[0]
                except Refusal:  # The user got there first, or changed the rules.
                    acts.clear()
            time.sleep(0.2)
