from typing import Any
from weakref import WeakSet

from django.apps import AppConfig
from django.db.backends.signals import connection_created
from django.dispatch import Signal

from ledger.store import durability
from ledger.store.backend.base import watch_for_unacknowledged_commits

# The timeout stops a frozen process from locking a task's row for ever. A commit of events sets its
# own durability, so the level here is for all other commits. Warnings must reach us, since one is
# the only sign that the standby did not acknowledge a commit. JIT compiling starts when a
# query's estimate grows with the ledger, and then takes longer than a page's query itself. Some
# servers are set to round floats in JSON, and a call's row would then differ from its events.
_SESSION = f"""
SELECT set_config('idle_in_transaction_session_timeout', '15s', false),
       set_config('synchronous_commit', {durability.LEVEL}, false),
       set_config('jit', 'off', false),
       set_config('extra_float_digits', '1', false),
       set_config('client_min_messages', 'warning', false)
"""

connected = Signal()
"""Sent for each new connection. The database may have been restored, so drop any caches of it."""
_prepared: WeakSet[object] = WeakSet()


def _prepare_session(connection: Any, **_: Any) -> None:
    """Django also calls this for a connection that a pool has merely lent again."""
    if connection.connection not in _prepared:
        with connection.wrap_database_errors:
            connection.connection.execute(_SESSION)
        watch_for_unacknowledged_commits(connection.connection)
        _prepared.add(connection.connection)
        connected.send(None)


class LedgerConfig(AppConfig):
    name = "ledger"

    def ready(self) -> None:
        connection_created.connect(_prepare_session)
