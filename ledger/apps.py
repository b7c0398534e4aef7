from typing import Any
from weakref import WeakSet

from django.apps import AppConfig
from django.db.backends.signals import connection_created
from django.dispatch import Signal

# An intent that is not on disk is not written first, whatever the server's default. The timeout
# stops a frozen process from holding a task's row for ever.
_SESSION = """
SELECT set_config('idle_in_transaction_session_timeout', '15s', false),
       CASE current_setting('synchronous_commit')
           WHEN 'off' THEN set_config('synchronous_commit', 'on', false) END
"""

connected = Signal()
"""The database may have been restored since the last connection, so caches of it must go."""
_prepared: WeakSet[object] = WeakSet()


def _prepare_session(connection: Any, **_: Any) -> None:
    """Django also calls this for a connection that a pool has merely lent again."""
    if connection.connection not in _prepared:
        connection.connection.execute(_SESSION)
        _prepared.add(connection.connection)
        connected.send(None)


class LedgerConfig(AppConfig):
    name = "ledger"

    def ready(self) -> None:
        connection_created.connect(_prepare_session)
