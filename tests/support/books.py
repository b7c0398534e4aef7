"""Calls of a tool of their own, written as real events, and statements to match with them."""

from datetime import timedelta
from uuid import uuid4

from counterfoil import codec
from ledger.access.actors import COMMAND_LINE
from ledger.format import facts as f
from ledger.statements import matches
from ledger.statements.choices import Choices
from ledger.store import cases, clock
from ledger.store.draft import text
from tests.support.unattended import WORKER, Unattended
from tests.support.waiting import unique
from workers.engine.intents import recovery


def add_call(draft, tool, arguments, result):
    """`result` may be "doubt" or "fail" in place of a value."""
    id, ruling = uuid4(), f.Ruling(policy=0, effect="allow", ground="default")
    backoff = f.Backoff(attempts=1, delay=1, max_delay=1)
    created = f.IntentCreated(
        intent=id, address="0/0/1", tool=tool, version="1", backoff=backoff, ruling=ruling
    )
    draft.add(created, arguments=codec.encode(arguments))
    started = f.AttemptStarted(
        intent=id,
        attempt=1,
        worker=WORKER,
        policy=0,
        approval=None,
        deadline=draft.at + timedelta(hours=1),
        idempotent_until=None,
        readback=False,
        settle=0,
    )
    draft.add(started)
    if result == "doubt":
        draft.add(f.AttemptDoubted(intent=id, attempt=1, cause="raised", stopped=True))
        recovery.advance(draft, id)
    elif result == "fail":
        draft.add(f.AttemptFailed(intent=id, attempt=1, retryable=False), error=text("No."))
        draft.add(f.IntentFailed(intent=id, why="refused"))
    else:
        done = f.IntentSucceeded(intent=id, attempt=1, witness="tool", form="value")
        draft.add(done, result=codec.encode(result))


class Books:
    def __init__(self):
        self.idle, self.tool = Unattended(), unique("refund")

    def call(self, id, amount, subject=None, **arguments):
        def work(draft):
            if subject:
                cases.change(draft, {"subjects": [subject]})
            result = id if id in ("doubt", "fail") else {"id": id}
            add_call(draft, self.tool, {"amount": amount, **arguments}, result)
            if id != "doubt":
                draft.add(f.TaskCompleted(), result=codec.encode(None))

        return self.idle.write(work).intent

    def choices(self, **given):
        usual = {"reference": "source_id=result.id", "amount": "gross=amount"}
        return Choices(tool=self.tool, **usual | given)

    def match(self, *rows, header="source_id,gross", by=COMMAND_LINE, **given):
        content = "\n".join([header, *rows]).encode()
        return matches.match(by, "december.csv", content, self.choices(**given))

    def outcome(self, *rows, **given):
        """For each reference, why it differs, or "matched"."""
        lines = self.match(*rows, **given)[1].lines
        return {line.reference: line.why or kind for kind in lines for line in lines[kind]}


def day(offset=0):
    return f"{clock.now() + timedelta(days=offset):%Y-%m-%d}"
