from typing import Any

from django.apps import AppConfig
from django.db.backends.signals import connection_created

# An intent that is not on disk is not written first, whatever the server's default. The timeout
# stops a frozen process from holding a task's row for ever.
_SESSION = """
SELECT set_config('idle_in_transaction_session_timeout', '15s', false),
       CASE current_setting('synchronous_commit')
           WHEN 'off' THEN set_config('synchronous_commit', 'on', false) END
"""


def _prepare_session(connection: Any, **_: Any) -> None:
    connection.connection.execute(_SESSION)


class LedgerConfig(AppConfig):
    name = "ledger"

    def ready(self) -> None:
        connection_created.connect(_prepare_session)
