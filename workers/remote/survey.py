"""Tells a remote process how its calls stand, without moving any of them on.

A worker reads this from the history that it holds. It is what lets the SDK hand over recorded
answers in the ledger's order, and judge a deadline, before it asks for anything new.
"""

from counterfoil import codec
from counterfoil.protocol import Operation, Return
from ledger.format import facts as f
from workers.engine.replay import wait_times
from workers.engine.replay.history import History
from workers.remote import operations


def answer(history: History, request: Operation) -> Return:
    options, state = codec.plain(request.options), history.current()
    records = {}
    for address, record in history.replay.records.items():
        if record.order > options["since"]:
            facts = record.facts
            is_sent = isinstance(facts, f.IntentCreated) and state.intents[facts.intent].attempts
            answered = history.answer(address) is not None
            records[address] = {"answered": answered, "sent": bool(is_sent)}
    asked = []
    for call in options["times"]:
        name, arguments = call.get("name", ""), codec.encode(call.get("arguments", {}))
        asked.append(operation := Operation(call["address"], name, arguments, b"{}"))
        if name:
            operations.check_arguments(operation)
    times = wait_times.times(history, asked)
    found = {"seq": state.task.seq, "records": records, "times": times}
    timeouts = any(record.is_timeout for record in history.replay.unmatched.unused.values())
    return Return(codec.encode(found | {"timeouts": timeouts}))
