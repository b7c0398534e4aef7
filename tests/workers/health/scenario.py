"""A morning of two agents, written event by event at chosen times, through the real writer.

Times are seconds after `start`, which is on the hour. Task F is mailer's, and the rest are desk's.

    A  0 starts, 10 asks for approval, 70 granted, 80 pays under a key, 100 completes; marked right
    B  0 starts, 20 crashes with a call in flight, 25 taken up, 50 attempt 2 succeeds,
       200 completes; marked right, then wrong
    C  3600 starts, a step fails once, repeats A's key, asks a model twice (0.25, and no price),
       3900 completes; marked right
    D  3600 starts, 3610 asks for approval, 3790 rejected, 3800 fails
    E  3600 starts, 3605 its worker shuts down, 3610 taken up, 3620 crashes, 3630 taken up,
       3640 asks for approval, 3650 killed, which withdraws the request
    F  3600 starts, asks a model (1.50), 3640 completes
"""

from datetime import timedelta
from unittest import mock
from uuid import uuid4

from ledger.format import facts as f
from ledger.store import statement, writer

WORKER = "worker:scenario.1"
GATE = f.Gate(stages=(f.Stage(quorum=1),))
PARTS = {
    "task.completed": "result",
    "task.failed": "error",
    "intent.created": "arguments",
    "intent.succeeded": "result",
}


class Story:
    def __init__(self, agent, start, at=0):
        self.id, self.start, self.epoch = uuid4(), start, 0

        def begin(draft):
            draft.at = start + timedelta(seconds=at)
            draft.add(f.TaskCreated(version="1"), input=b"{}")

        writer.create(self.id, "command", agent, begin)
        self.claim(at)

    def add(self, at, *events, actor=WORKER):
        def decide(draft):
            draft.at = self.start + timedelta(seconds=at)
            for facts in events:
                draft.add(facts, **({PARTS[facts.TYPE]: b"{}"} if facts.TYPE in PARTS else {}))

        with mock.patch.object(statement, "STALE_AFTER", timedelta(days=1)):  # It is backdated.
            writer.append(writer.FromTables(self.id), actor, decide)

    def claim(self, at):
        self.epoch += 1
        self.add(at, f.TaskClaimed(worker=WORKER, epoch=self.epoch))

    def lose(self, at, cause="worker_died"):
        self.add(at, f.LeaseLost(worker=WORKER, cause=cause))

    def call(self, at, gated=False, key=None):
        self.intent, self.approval = uuid4(), uuid4() if gated else None
        self.request = {"intent": self.intent, "approval": self.approval}
        created = f.IntentCreated(
            intent=self.intent,
            address="0/0",
            tool="pay",
            version="1",
            backoff=f.Backoff(attempts=3, delay=1, max_delay=1),
            ruling=f.Ruling(policy=0, effect="ask" if gated else "allow", ground="default"),
            gate=GATE if gated else None,
            key=key,
        )
        asked = [f.ApprovalRequested(**self.request, quorum=1, expires_at=None)] if gated else []
        self.add(at, created, *asked)

    def vote(self, at, approve):
        decided = f.ApprovalGranted if approve else f.ApprovalRejected
        vote = f.VoteCast(**self.request, approve=approve, stage=1)
        self.add(at, vote, decided(**self.request), actor="user:approver")

    def attempt(self, at, number):
        later = self.start + timedelta(days=1)
        times = {"deadline": later, "idempotent_until": later, "readback": False, "settle": 0}
        self.add(
            at, f.AttemptStarted(**self.request, attempt=number, worker=WORKER, policy=0, **times)
        )

    def succeed(self, at, number):
        done = f.IntentSucceeded(intent=self.intent, attempt=number, witness="tool", form="value")
        self.add(at, done)

    def ask_model(self, at, nanos):
        call = {"address": "0/9", "name": "chat", "attempt": 1, "form": "value", "took_ms": 1}
        self.add(at, f.ModelReplied(**call, input_tokens=100, output_tokens=20, cost_nanos=nanos))


def tell(start):
    a = Story("desk", start)
    a.call(10, gated=True, key="k" * 64)
    a.vote(70, True)
    a.attempt(80, 1)
    a.succeed(80, 1)
    a.add(100, f.TaskCompleted())
    a.add(4000, f.ResultJudged(right=True))

    b = Story("desk", start)
    b.call(10)
    b.attempt(10, 1)
    b.lose(20)
    b.add(20, f.AttemptDoubted(intent=b.intent, attempt=1, cause="worker_died", stopped=True))
    b.add(20, f.IntentScheduled(intent=b.intent, next="attempt", due_at=start))
    b.claim(25)
    b.attempt(45, 2)
    b.succeed(50, 2)
    b.add(200, f.TaskCompleted())
    b.add(300, f.ResultJudged(right=True))
    b.add(4000, f.ResultJudged(right=False))

    c = Story("desk", start, 3600)
    step = {"address": "0/0", "name": "look"}
    c.add(3601, f.StepFailed(**step, attempt=1, retry_at=start))
    c.add(3602, f.StepCompleted(**step, attempt=2, form="value", took_ms=1))
    first = {"first_task": a.id, "first_intent": a.intent, "form": "value"}
    c.add(3603, f.CallDeduplicated(address="0/1", name="pay", **first))
    c.ask_model(3604, 250_000_000)
    c.ask_model(3605, None)
    c.add(3900, f.TaskCompleted(), f.ResultJudged(right=True))

    d = Story("desk", start, 3600)
    d.call(3610, gated=True)
    d.vote(3790, False)
    d.add(3790, f.IntentRejected(intent=d.intent, why="vote"))
    d.add(3800, f.TaskFailed())

    e = Story("desk", start, 3600)
    e.lose(3605, "shutdown")
    e.claim(3610)
    e.lose(3620, "worker_silent")
    e.claim(3630)
    e.call(3640, gated=True)
    withdrawn = (f.ApprovalWithdrawn(**e.request), f.IntentWithdrawn(intent=e.intent))
    e.add(3650, *withdrawn, f.TaskKilled())

    mail = Story("mailer", start, 3600)
    mail.ask_model(3610, 1_500_000_000)
    mail.add(3640, f.TaskCompleted())
    return {name: str(s.id) for name, s in zip("ABCDEF", (a, b, c, d, e, mail), strict=True)}
