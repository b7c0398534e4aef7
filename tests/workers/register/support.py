"""Calls with amounts, and ways to read what the register and an export say of them."""

import csv
import io
from decimal import Decimal
from uuid import uuid4

from counterfoil import codec
from ledger.access import accounts
from ledger.format import facts as f
from ledger.sealing import sealer
from ledger.store import writer
from tests.support.tasks import Run
from workers.register import keeping


def catch_up():
    sealer.seal("command")
    while keeping.advance():
        pass


def name_of(who):
    return accounts.names([who.id])[who.id]


def paid(agent, *calls):
    """A finished task with a successful call for each of these arguments."""
    task = Run.unserved(agent, b"{}")

    def decide(draft):
        draft.add(f.TaskClaimed(worker="worker:test", epoch=1))
        for number, arguments in enumerate(calls):
            created = f.IntentCreated(
                intent=(id := uuid4()),
                address=f"0/{number}",
                tool="pay",
                version="v1",
                backoff=f.Backoff(attempts=1, delay=1, max_delay=1),
                ruling=f.Ruling(policy=0, effect="allow", ground="tool_code"),
            )
            draft.add(created, arguments=codec.encode(arguments))
            common = {"intent": id, "attempt": 1}
            unset = {"approval": None, "idempotent_until": None, "readback": False, "settle": 0}
            draft.add(
                f.AttemptStarted(
                    **common, **unset, worker="worker:test", policy=0, deadline=draft.at
                )
            )
            done = f.IntentSucceeded(**common, witness="tool", form="value")
            draft.add(done, result=codec.encode({"id": "=1+1", "fee": Decimal("-0.30")}))
        draft.add(f.TaskCompleted(), result=b"null")

    writer.append(writer.FromTables(task.id), "worker:test", decide)
    return task


def money(amount, currency="EUR", **more):
    return {"amount": Decimal(amount), "currency": currency, **more}


def rows_of(bundle, name):
    return list(csv.DictReader(io.StringIO(bundle[name].decode("utf-8-sig"))))
