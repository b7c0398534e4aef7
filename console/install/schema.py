"""Creates and upgrades the database, and refuses one that this version cannot use."""

import contextlib
import logging
from collections.abc import Sequence

from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from approvals.stops import restores
from ledger import genesis
from ledger.access import grants, legacy_credentials
from ledger.access.actors import COMMAND_LINE
from ledger.access.transactions import chain_lock
from ledger.errors import StartupError
from ledger.store import conversion, keyfile, privileges
from ledger.store.database import query
from workers import broker

log = logging.getLogger(__name__)

_MIGRATING = 0x636F756E746572  # Any number that no other program is likely to lock.

# The upgrade from 0.1, where `ledger_event` was a table, replaces these tables.
_VIEWS_IN_THE_WAY = """
SELECT DISTINCT ev_class::regclass::text
  FROM pg_depend JOIN pg_rewrite rule ON (classid, objid) = ('pg_rewrite'::regclass, rule.oid)
 WHERE refobjid IN (to_regclass('ledger_event'), to_regclass('ledger_part'),
                    to_regclass('ledger_leaf'), to_regclass('ledger_intent'))
   AND (SELECT relkind FROM pg_class WHERE oid = to_regclass('ledger_event')) = 'r'
 ORDER BY 1"""


def migrate(roles: Sequence[str] = (), display: conversion.Display = conversion.no_display) -> None:
    """Create or upgrade the database. Safe to repeat, to interrupt, and to run twice at once."""
    query("SELECT pg_advisory_lock(%(lock)s)", {"lock": _MIGRATING})
    with contextlib.closing(connection):  # Closing it releases the lock.
        _check_server()
        if genesis.log_exists():
            keyfile.keys()  # Change nothing in a ledger that cannot be read.
        if _pending():
            _check_views()
            with conversion.shown_on(display):
                call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
        call_command("createcachetable", verbosity=0)
        broker.install()
        if not genesis.log_exists():
            genesis.create_log()
        legacy_credentials.bind_to_chain()
        with chain_lock():
            grants.forget_unused_agents()  # The first release kept them.
        restores.detect(COMMAND_LINE.id)
        privileges.grant([*roles], broker.OPEN_QUEUE)


def require_migrated() -> None:
    if _pending() or not genesis.log_exists():
        raise StartupError("The database is not ready for this version. Run: counterfoil migrate")


def _pending() -> bool:
    executor = MigrationExecutor(connection)
    known = executor.loader.disk_migrations
    if any(key not in known and key[0] == "ledger" for key in executor.loader.applied_migrations):
        raise StartupError(
            "The database was migrated by a newer Counterfoil, or belongs to another program. "
            "Upgrade Counterfoil here, or give it a database of its own."
        )
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def _check_views() -> None:
    """Refuse now, while the old release can still run, and not after every row has been copied."""
    if views := [name for (name,) in query(_VIEWS_IN_THE_WAY)]:
        raise StartupError(
            f"The upgrade replaces tables that these views read: {', '.join(views)}. Nothing was "
            "changed. Save their definitions, drop them, migrate, and then create them again."
        )


def _check_server() -> None:
    [(encoding, fsync, may_create, foreign)] = query(
        """SELECT current_setting('server_encoding'), current_setting('fsync'),
                  coalesce(has_schema_privilege(current_schema(), 'CREATE'), false)
                  AND has_database_privilege(current_database(), 'CREATE'),
                  to_regclass('auth_user') IS NOT NULL"""
    )
    if encoding != "UTF8":
        raise StartupError(f"The database's encoding is {encoding}. Use one made with UTF8.")
    if foreign:
        raise StartupError(
            "The database in DATABASE_URL holds another Django site. Give Counterfoil one of its "
            "own, or unset DATABASE_URL to use the embedded database."
        )
    if not may_create and _pending():
        raise StartupError(
            "This database user may not create tables and schemas. Migrate as the database's owner."
        )
    if fsync != "on":
        log.warning("PostgreSQL has fsync off. A power cut could lose intents and repeat effects.")
