"""Whole ledgers that a test may damage: each a database of its own, copied from one story."""

import contextlib
import shutil
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest
from django.conf import settings
from django.db import connection, transaction
from django.test import override_settings
from psycopg.conninfo import make_conninfo

from approvals.policy import controls, managing
from console.install import schema
from ledger.access.actors import COMMAND_LINE
from ledger.sealing import sealer
from ledger.store import clock, identity
from ledger.store.database import query
from tests.support.processes import Commands
from tests.support.tasks import Shop, actor, approve
from tests.support.waiting import unique
from workers import actions

PRIVATE = "=private-order"


def as_superuser(sql):
    with psycopg.connect(settings.DATABASE_CONNINFO, dbname="postgres", autocommit=True) as admin:
        admin.execute(sql)


def pass_days(days):
    query(
        "CREATE OR REPLACE FUNCTION ledger_now() RETURNS timestamptz LANGUAGE sql "
        f"AS $$SELECT clock_timestamp() + interval '{days} days'$$"
    )
    clock.observe(query("SELECT ledger_now()")[0][0])


def _point_at(database):
    connection.close()
    connection.settings_dict["NAME"] = connection.settings_dict["OPTIONS"]["dbname"] = database
    clock.observe(query("SELECT clock_timestamp()")[0][0])


@dataclass
class Ledger:
    database: str
    home: Path
    is_new_copy: bool = False

    @classmethod
    def new(cls, home, like=None):
        made = cls(unique("ledger"), home, is_new_copy=like is not None)
        connection.close()
        as_superuser(
            f"CREATE DATABASE {made.database} TEMPLATE {like.database if like else 'template1'}"
        )
        if like:
            shutil.copytree(like.home, home, dirs_exist_ok=True)
        return made

    @property
    def conninfo(self):
        return make_conninfo(settings.DATABASE_CONNINFO, dbname=self.database)

    @contextlib.contextmanager
    def in_use(self):
        """This process uses it, and so do the commands in `self.commands`."""
        options, before = connection.settings_dict["OPTIONS"], connection.settings_dict["NAME"]
        url = f"postgresql://{options['user']}@/{self.database}?host={options['host']}&port={options['port']}"
        _point_at(self.database)
        try:
            with (
                override_settings(HOME=self.home),
                Commands(COUNTERFOIL_HOME=self.home, DATABASE_URL=url) as self.commands,
            ):
                if self.is_new_copy:  # It stands in for the original, and is no restore of it.
                    identity.Comparison().record(COMMAND_LINE.id)
                    sealer.seal(COMMAND_LINE.id)
                    self.is_new_copy = False
                yield self
        finally:
            _point_at(before)

    def back_up(self):
        connection.close()
        as_superuser(f"CREATE DATABASE {(backup := unique('backup'))} TEMPLATE {self.database}")
        return backup

    def restore(self, backup):
        connection.close()
        as_superuser(f"DROP DATABASE {self.database} WITH (FORCE)")
        as_superuser(f"CREATE DATABASE {self.database} TEMPLATE {backup}")


@pytest.fixture(scope="session")
def story(ledger, target, tmp_path_factory):
    """Tasks that a real worker ran, in a ledger that tests copy and never use themselves."""
    told = SimpleNamespace(ledger=Ledger.new(tmp_path_factory.mktemp("story")))
    with told.ledger.in_use() as own:
        schema.migrate()
        told.shop = shop = Shop(own.commands, target)
        own.commands.watchdog(), shop.worker()
        managing.apply(COMMAND_LINE, 'default = "allow"')
        told.plain = shop.start(PRIVATE).reaches("completed")
        told.gated = shop.start(unique("order"), "gated")
        request, told.approver = told.gated.pending_approval(), actor("approver")
        told.before_vote = clock.now()
        approve(request, told.approver)
        told.gated.reaches("completed")
        told.doubted, told.settled = (_left_in_doubt(shop, target) for _ in range(2))
        actions.resolve(actor("operator"), told.settled.intent.id, 1, "fail", "Not in the books.")
        told.settled.reaches("completed")
        told.pending = shop.start(unique("order"), "gated")
        told.pending.pending_approval()
        sealer.seal("command")
    as_superuser(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
        f"WHERE datname = '{own.database}'"
    )
    return told


def _left_in_doubt(shop, target):
    target.script(order := unique("order"), "after_effect", "raise")
    task = shop.start(order)
    task.left_to_a_person()
    return task


@pytest.fixture
def own(story, tmp_path):
    """A copy of the story's ledger, with no process running."""
    copy = Ledger.new(tmp_path / "home", like=story.ledger)
    with copy.in_use():
        yield copy
    as_superuser(f"DROP DATABASE {copy.database} WITH (FORCE)")


@contextlib.contextmanager
def rolled_back():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)
    controls._after.cache_clear()  # It counts on changes to the policy never being undone.
