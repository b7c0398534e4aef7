"""Agents that do something between a tool's result and its commit."""

import asyncio
import math
import os
import signal

import psycopg

import counterfoil as cf
from counterfoil.supervision import outcome_boxes
from ledger.store import database, writer
from tests.support.shop import SUFFIX, misbehave
from tests.support.target import ask
from workers.engine.replay.history import History
from workers.engine.running import held_outcomes

# No load on the machine may decide whether an outcome is held.
outcome_boxes.LONGEST_SILENCE = held_outcomes.LONGEST_CALL = math.inf
held_outcomes.note_pace = lambda agent, returned_at: None
outcome_boxes.HOLD = float(os.environ.get("TEST_HOLD", outcome_boxes.HOLD))


def _in_ledger(task):
    sql = "SELECT status FROM ledger_intent WHERE task = %s ORDER BY seq"
    with psycopg.connect(os.environ["TEST_LEDGER"]) as connection:
        return [status for (status,) in connection.execute(sql, [task])]


def _pay(order: str, what: str) -> list[str]:
    """Returns the status of each of the task's calls, as the ledger had it during this one."""
    ask("refund", order=order, amount=what, key=cf.current_call().key)
    return _in_ledger(cf.current_call().task)


pay = cf.tool(name="held_pay" + SUFFIX)(_pay)
once = cf.tool(name="held_once" + SUFFIX, key="{order}:{what}")(_pay)
gated = cf.tool(name="held_gated" + SUFFIX, approval=cf.Approval())(_pay)
secret = cf.tool(name="held_secret" + SUFFIX, secret="what")(_pay)


@cf.step
def look() -> list[str]:
    return _in_ledger(cf.current_call().task)


def _spin(order, _):
    while True:
        pass


def _die(order, _):
    if ask("point", order=order, name="die", pid=os.getpid()):
        os.kill(os.getpid(), signal.SIGKILL)


def _fail(order, _):
    raise RuntimeError("The agent's own code is wrong.")


def _freeze_in_next_commit(order, _):
    """Stop this process, as a debugger might, while that commit has the task's row locked."""
    if not ask("point", order=order, name="freeze", pid=os.getpid()):
        return
    commit = writer._commit

    def freeze():
        writer._commit = commit
        os.kill(os.getpid(), signal.SIGSTOP)

    def with_freeze(draft, epoch):
        draft.in_transaction(freeze)
        return commit(draft, epoch)

    writer._commit = with_freeze


def _outage_after_next_attempt(order, _):
    """The writer finds a commit whose reply was lost, and the database goes away again."""
    committed = History.committed

    def unreachable(history, draft):
        if not any(event.header.type == "attempt.started" for event in draft.events):
            return committed(history, draft)
        History.committed = committed
        raise database.Unreachable[0]("The connection was lost.")

    History.committed = unreachable


VERBS = {
    "pay": pay,
    "once": once,
    "gated": gated,
    "secret": secret,
    "look": lambda order, _: look(),
    "point": misbehave,
    "spin": _spin,
    "die": _die,
    "fail": _fail,
    "freeze": _freeze_in_next_commit,
    "outage": _outage_after_next_attempt,
}


@cf.agent(name="script" + SUFFIX)
def script(order: str, steps: list[list]) -> list:
    return [VERBS[verb](order, argument) for verb, argument in steps]


@cf.tool(name="held_pay_later" + SUFFIX)
async def pay_later(order: str) -> list[str]:
    return await asyncio.to_thread(_pay, order, "beside")


@cf.agent(name="asking" + SUFFIX)
async def asking(order: str) -> None:
    question = asyncio.ensure_future(cf.ask("Go on?", bool))
    await asyncio.sleep(0)
    await pay_later(order)
    misbehave(order, "after")
    question.cancel()
