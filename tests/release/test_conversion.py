"""The first release's tables are converted to the narrow layout, and nothing in them changes."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ledger.models.record import COMMITMENT
from tests.release.site import Site

pytestmark = pytest.mark.slow

EVENTS = "SELECT chain, seq, header, facts, salt, tag, type, at, agent, actor FROM ledger_event"
PARTS = "SELECT chain, {}, key, ciphertext FROM ledger_part"
KEPT_WHOLE = "SELECT chain, seq FROM ledger_compactevent WHERE header IS NOT NULL"


@pytest.fixture
def site(tmp_path):
    shutil.copytree(Path(__file__).with_name("frozen") / "1", folder := tmp_path / "site")
    with Site.at(folder) as site:
        site.postgres("pg_restore", "--single-transaction", "database.dump")
        yield site


def test_a_conversion_that_is_killed_goes_on_where_it_was_and_loses_nothing(site):
    events, parts = set(site.sql(EVENTS)), set(site.sql(PARTS.format("commitment")))
    site.sql('CREATE ROLE "Reports"', 'GRANT SELECT ON ledger_event, ledger_intent TO "Reports"')
    site.sql("CREATE VIEW calls_report AS SELECT tool FROM ledger_intent")
    applied = site.sql("SELECT count(*) FROM django_migrations")
    assert "these views read: calls_report." in site.commands.run("migrate").stderr
    assert site.sql("SELECT count(*) FROM django_migrations") == applied
    site.sql("DROP VIEW calls_report")

    command = [sys.executable, "-m", "tests.release.killed_upgrade"]
    killed = subprocess.run(command, env=site.commands.env, capture_output=True, text=True)
    assert killed.returncode == 0, killed.stderr
    # The first run copied two batches of 50, and the next one began with the third.
    shown = [f"Converting events: {rows / len(events):.4f}" for rows in (100, 150)]
    assert killed.stdout.splitlines()[:2] == shown

    site.run("migrate")
    assert events <= set(site.sql(EVENTS)) and parts <= set(site.sql(PARTS.format(COMMITMENT)))
    assert site.sql(KEPT_WHOLE) == []
    whole = "SELECT type FROM ledger_compactevent WHERE facts IS NOT NULL"
    assert {("step.completed",), ("intent.created",)}.isdisjoint(site.sql(whole))
    assert site.sql("SELECT relname FROM pg_class WHERE relname ~ '^ledger_.*_(old|new)'") == []
    assert site.sql('SET ROLE "Reports"', "SELECT header FROM ledger_event, ledger_intent LIMIT 1")
    site.run("verify")


def test_rows_that_were_altered_are_kept_as_they_are_and_still_reported(site):
    event = "UPDATE ledger_event SET {} WHERE chain = '{}' AND type = 'intent.created'"
    call = "UPDATE ledger_intent SET {} WHERE task = '{}'"
    part = "UPDATE ledger_part SET {} WHERE chain = '{}'"
    changes = [
        (event, "header = header || ' '::bytea", "forged"),
        (event, "header = '\\xff00'", "header"),
        (event, "actor = 'someone'", "table"),
        (event, "at = at + interval '1 microsecond'", "table"),
        (event, "facts = facts || '\\x0104ff00'::bytea", "body"),
        (event, "facts = facts || '\\x04'::bytea", "body"),
        (part, "commitment = upper(commitment)", "unerased"),
        (part, "commitment = left(commitment, 32) || repeat('0', 32)", "unerased"),
        (call, "digest = upper(digest)", "table"),
        (call, "attempts = '7'", "table"),
        (call, """attempts = '[{"deadline": "never"}]'""", "table"),
        (call, """ruling = ruling || '{"more": 1}'""", "table"),
        (call, "backoff = '[]'", "table"),
    ]
    tasks = site.sql(
        """SELECT DISTINCT task FROM ledger_intent JOIN ledger_task ON ledger_task.id = task
            WHERE erased_at IS NULL ORDER BY task"""
    )[: len(changes)]
    cases = list(zip(changes, (task for (task,) in tasks), strict=True))
    site.sql(
        "SET session_replication_role = replica",
        *(sql.format(change, task) for (sql, change, _), task in cases),
        "UPDATE ledger_leaf SET hashes = substr(hashes, 1, 32) WHERE index = 21",
    )
    events = set(site.sql(EVENTS))
    [(parts,)] = site.sql("SELECT count(*) FROM ledger_part WHERE chain::text !~ '^0{8}'")

    site.run("migrate")
    assert events <= set(site.sql(EVENTS))
    assert {chain for chain, _ in site.sql(KEPT_WHOLE)} == {task for _, task in cases[:4]}
    assert site.sql("SELECT count(*) FROM ledger_part WHERE chain::text !~ '^0{8}'") == [(parts,)]
    said = site.commands.run("verify").stdout
    found = re.findall(r"(?m)^Task ([0-9a-f-]+).*\[(\w+)\]$", said)
    assert sorted(found) == sorted((str(task), kind) for (*_, kind), task in cases), said
    assert "the hashes up to leaf 21 were altered" in said
