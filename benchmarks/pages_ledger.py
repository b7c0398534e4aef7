"""Fills a ledger with a month of work by ten agents, of which the smallest has one very long task.

About one task in 25 is unfinished or needs a person.
"""

import multiprocessing
import random
from datetime import datetime, timedelta
from uuid import uuid4

import verify_ledger
from django.db import connection
from verify_ledger import WORKER

import counterfoil as cf
from approvals import questions
from approvals.requests import lifecycle
from counterfoil import codec
from ledger.format import facts as f
from ledger.models import Tag
from ledger.store import cases, clock
from ledger.store.draft import FirstDraft, text
from workers.engine.intents import recovery
from workers.models import Process
from workers.names import catalog

SMALLEST = "research"
AGENTS = {"support": 40, "billing": 20, "ordering": 10, "article": 8, "triage": 7, "returns": 5}
AGENTS |= {"onboarding": 4, "inventory": 3, "renewals": 2, SMALLEST: 1}
"""Each one's share of the tasks, in per cent."""
MONTH = timedelta(days=30)
_BATCH = 500


def publish() -> None:
    def refund(order: str, amount: int, note: str) -> dict[str, str]:
        raise NotImplementedError("No worker runs in this benchmark.")

    def work(ticket: str) -> str:
        raise NotImplementedError("No worker runs in this benchmark.")

    agents = {name: cf.agent(name=name)(work) for name in AGENTS}
    catalog.publish(Process.this("worker"), agents, {"refund": cf.tool(refund)})


def describe(draft: FirstDraft, number: int, stage: str) -> None:
    case = {"key": f"ticket-{number}", "title": f"Ticket {number}: broken in transit"}
    case |= {"stage": stage, "labels": [f"region-{number % 5}"], "subjects": [f"customer-{number}"]}
    draft.add(f.CaseChanged(), case=codec.encode(case))


def begin(agent: str, number: int, at: datetime) -> FirstDraft:
    draft = FirstDraft(uuid4(), "command", agent)
    draft.at = at
    draft.add(f.TaskCreated(version="v1"), input=codec.encode({"ticket": str(number)}))
    describe(draft, number, ("received", "under review", "with finance")[number % 3])
    return draft


def claim(draft: FirstDraft) -> None:
    draft.actor, draft.at = WORKER, draft.at + timedelta(milliseconds=40)
    draft.add(f.TaskClaimed(worker=WORKER, epoch=1))


def think(draft: FirstDraft, turn: int) -> None:
    usage = {"input_tokens": 900, "output_tokens": 80, "cost_nanos": 3_900_000}
    reply = f.ModelReplied(
        address=f"0/m/{turn}", name="chat", attempt=1, form="value", took_ms=800, **usage
    )
    asked = {"messages": [{"role": "user", "content": f"What is owed on order {turn}?"}]}
    draft.at += timedelta(seconds=1)
    said = {"role": "assistant", "content": "It was broken in transit, so refund it."}
    draft.add(reply, arguments=codec.encode(asked), result=codec.encode(said))


def await_approval(draft: FirstDraft) -> f.Wait:
    intent = verify_ledger.ask(draft, 0, gated=True)
    lifecycle.request(draft, draft.state.intents[intent])
    return f.Wait(kind="intent", intent=intent)


def lose_outcome(draft: FirstDraft) -> f.Wait:
    verify_ledger.attempt(draft, intent := verify_ledger.ask(draft, 0, gated=False), None)
    draft.add(f.AttemptDoubted(intent=intent, attempt=1, cause="timeout", stopped=True))
    recovery.advance(draft, intent)
    return f.Wait(kind="intent", intent=intent)


def await_answer(draft: FirstDraft) -> f.Wait:
    options = dict.fromkeys(["expires", "escalate_after", "complaint"])
    options |= {"to": [], "escalate_to": [], "schema": {"type": "integer"}}
    questions.ask(draft, id := uuid4(), "0/q/1", codec.encode({"question": "How many?"}), options)
    return f.Wait(kind="question", question=id)


def await_signal(draft: FirstDraft) -> f.Wait:
    return f.Wait(kind="signal", signal="reply")


FATES = {"completed": 960, "failed": 10, "queued": 5}
FATES |= {await_approval: 10, await_signal: 8, await_answer: 4, lose_outcome: 3}


def task(number: int, at: datetime) -> FirstDraft:
    chance = random.Random(number)
    [agent], [fate] = (chance.choices(list(kind), kind.values()) for kind in (AGENTS, FATES))
    if number < len(FATES):  # However small the ledger, the smallest agent has one of each.
        agent, fate = SMALLEST, list(FATES)[number]
    draft = begin(agent, number, at)
    if fate == "queued":
        return draft
    claim(draft)
    if chance.random() < 0.3:
        think(draft, 0)
    draft.at += timedelta(seconds=chance.uniform(0.1, 9))
    if fate == "completed":
        verify_ledger.call(draft, 0 if chance.random() < 0.15 else 1)
        describe(draft, number, "closed")
        draft.add(f.TaskCompleted(), result=b'"Refunded."')
    elif fate == "failed":
        draft.add(f.TaskFailed(), error=text("The order could not be found."))
    else:
        draft.add(f.TaskSuspended(waits=(fate(draft),)))
    return draft


def long_task(number: int, at: datetime, events: int) -> FirstDraft:
    """It never saves its state, which is the worst case for a fork."""
    claim(draft := begin(SMALLEST, number, at))
    while len(draft.events) < events - 1:
        think(draft, turn := len(draft.state.changed.intents))
        verify_ledger.call(draft, turn)
    draft.add(f.TaskFailed(), error=text("It ran out of orders."))
    return draft


def load(drafts: list[FirstDraft]) -> None:
    verify_ledger.load(drafts)
    described = ((d.after.chain, cases.Case.of(d.contents[d.state.task.case])) for d in drafts)
    tags = ((id, *tag) for id, case in described for tag in case.tags())
    verify_ledger.copy(Tag._meta.db_table, "task, kind, value", tags)


def load_batch(first: int, tasks: int, start: datetime) -> None:
    numbers = range(first, min(first + _BATCH, tasks))
    load([task(number, start + MONTH * number / tasks) for number in numbers])


def fill(tasks: int, longest: int) -> None:
    publish()
    start = clock.now() - MONTH - timedelta(minutes=1)
    load([long_task(tasks, start + MONTH - timedelta(days=1), longest)])
    connection.close()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        batches = [(first, tasks, start) for first in range(0, tasks, _BATCH)]
        pool.starmap(load_batch, batches, chunksize=1)
