"""Short ways to act on this process's ledger, and to look at it."""

import re
from uuid import UUID, uuid4

from django.contrib.auth.models import Group
from django.db import connection, transaction

from approvals.requests import votes
from counterfoil import codec
from ledger import verify
from ledger.access import accounts
from ledger.access import groups as teams
from ledger.access.actors import COMMAND_LINE, actor_for
from ledger.format.events import ChainEnd
from ledger.format.facts import TaskCreated
from ledger.models import Approval, Intent, Task
from ledger.sealing import sealer
from ledger.store import reading, writer
from ledger.store.database import query
from tests.support.waiting import unique, until
from workers import actions


def group(name):
    return Group.objects.filter(name=name).first() or teams.add(COMMAND_LINE, name)


def account(*roles, agents=(), groups=()):
    name, groups = unique("_".join(roles) or "nobody"), [group(name).name for name in groups]
    return accounts.add(COMMAND_LINE, name, roles, agents, groups=groups)


def join(member, name):
    teams.add_member(COMMAND_LINE, group(name), member)


def actor(*roles, agents=(), groups=()):
    return actor_for(account(*roles, agents=agents, groups=groups))


def approve(approval, by=None):
    stage = Approval.objects.get(id=approval.id).stage
    votes.approve(by or actor("approver"), approval.id, approval.digest, stage=stage)


_STORE_WHOLE = """SET (header, facts) = (
    SELECT header, facts FROM ledger_event WHERE (chain, seq) = (stored.chain, stored.seq))"""


def tamper(sql, *parameters):
    """Run SQL with the triggers off, as a database's owner could. It comes after the seal."""
    if not connection.in_atomic_block:  # What is rolled back, no sealer sees.
        sealer.seal(COMMAND_LINE.id)
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")
        sql = cursor.mogrify(sql, parameters)
        if change := re.fullmatch(
            r"(?s)UPDATE ledger_event (SET (?:header|facts).*)(WHERE .*)", sql
        ):
            # The view computes these two columns. To change them, store the events whole first.
            rows = f"WHERE (chain, seq) IN (SELECT chain, seq FROM ledger_event {change[2]})"
            cursor.execute(f"UPDATE ledger_compactevent stored {_STORE_WHOLE} {rows}")
            sql = f"UPDATE ledger_compactevent {change[1]} {rows}"
        cursor.execute(sql)
        assert cursor.rowcount, "It changed nothing."


def insert_event(chain, seq, type, at, actor="", agent=None, **stored):
    """Add an event's row with exactly these bytes. Those that are not given are empty."""
    row = dict.fromkeys(["header", "facts", "salt", "tag"], b"") | stored
    row |= {"chain": chain, "seq": seq, "type": type, "actor": actor, "agent": agent}
    row |= {"at_second": at.replace(microsecond=0), "at_micros": at.microsecond}
    values = ", ".join(f"%({name})s" for name in row)
    with connection.cursor() as cursor:
        cursor.execute(f"INSERT INTO ledger_compactevent ({', '.join(row)}) VALUES ({values})", row)


class Run:
    """One task of an agent in `tests.support.shop`."""

    def __init__(self, id):
        self.id = UUID(str(id))

    @classmethod
    def start(cls, agent, input, by=COMMAND_LINE, **options):
        return cls(actions.start(by, agent, input, **options)[0])

    @classmethod
    def unserved(cls, agent, input, by=COMMAND_LINE.id):
        """A task of an agent that no worker has published."""
        created = TaskCreated(version="1")
        writer.create(id := uuid4(), by, agent, lambda draft: draft.add(created, input=input))
        return cls(id)

    @property
    def row(self):
        return Task.objects.get(id=self.id)

    @property
    def intent(self):
        """The latest one."""
        return Intent.objects.filter(task=self.id).order_by("seq").last()

    @property
    def outcome(self):
        """Its result or error, or why it is blocked."""
        return self.part(self.row.outcome)

    def events(self, type=None):
        found = (event for event, _ in reading.follow(ChainEnd(self.id)))
        return [event for event in found if type in (None, event.header.type)]

    def types(self):
        sql = "SELECT type FROM ledger_event WHERE chain = %(id)s ORDER BY seq"
        return [type for (type,) in query(sql, {"id": self.id})]

    def until(self, condition, what):
        return until(condition, lambda: f"{what}. The task has: {', '.join(self.types())}")

    def reaches(self, status, waiting_for=None):
        rows = Task.objects.filter(id=self.id, status=status, waiting_for=waiting_for)
        self.until(rows.exists, f"the task to be {status}")
        return self

    def records(self, type, times=1):
        self.until(lambda: self.types().count(type) >= times, f"{times} of {type}")
        return self.events(type)[times - 1]

    def result(self):
        """Waits for the task to complete, and checks its whole record."""
        self.reaches("completed")
        verify.check_task(self.id)
        return self.outcome

    def pending_approval(self):
        """Waits until the worker has let go, too."""
        idle = Task.objects.filter(id=self.id, waiting_for="approval")
        pending = Approval.objects.filter(task=self.id, status="pending")
        return self.until(lambda: idle.exists() and pending.first(), "a request for approval")

    def part(self, commitment):
        return codec.decode(reading.part(self.id, commitment))

    def left_to_a_person(self):
        rows = Intent.objects.filter(task=self.id, status="in_doubt", next="person")
        idle = Task.objects.filter(id=self.id, worker=None).exclude(status="queued")
        return self.until(lambda: idle.exists() and rows.first(), "a person to be asked")


def retried(task):
    return Run(actions.retry(COMMAND_LINE, task.reaches("failed").id))


class Shop:
    """Starts tasks and workers of one private copy of the test agents.

    With `runner`, the variables that a runner needs, its workers are runners.
    """

    app = "tests.support.shop"

    def __init__(self, commands, target, runner=None):
        self.commands, self.runner = commands, runner
        self.suffix = unique("")
        self.agent = "shop" + self.suffix
        self.env = {"TEST_SUFFIX": self.suffix, "TEST_TARGET": target.url}

    def worker(self, concurrency=2, **env):
        if self.runner:
            return self.commands.runner(self.app, concurrency, **self.runner | self.env | env)
        return self.commands.worker(self.app, concurrency, **self.env, **env)

    def start_agent(self, agent, **input):
        return Run.start(agent + self.suffix, input)

    def start(self, order, tool="plain", *, agent="shop", by=COMMAND_LINE, **input):
        return Run.start(agent + self.suffix, {"order": order, "tool": tool, **input}, by)


class Crew(Shop):
    app = "tests.support.crew"

    def script(self, order, *steps, agent="script", by=COMMAND_LINE, **options):
        input = {"order": order, "steps": [list(step) for step in steps]}
        return Run.start(agent + self.suffix, input, by, **options)
