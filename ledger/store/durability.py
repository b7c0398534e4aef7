"""Makes sure that what we act on would survive a crash, and a failover to a synchronous standby.

Being able to read a row does not show that. A commit that was waiting for the standby becomes
visible when the wait is cancelled or the primary restarts, though the standby may never have had
it. Only the reply to a commit shows it, and that covers all earlier commits too, since the standby
receives the write-ahead log in order.
"""

import threading

from ledger.store.database import after_commit, query

waived = False
"""Set for a throwaway database, as in `counterfoil.testing`, where no commit waits for the disk."""

# `off` skips the disk, `local` the standby, and `remote_write` the standby's disk.
LEVEL = """CASE current_setting('synchronous_commit')
               WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END"""

REQUIRE = f"CASE WHEN NOT %(waived)s THEN set_config('synchronous_commit', {LEVEL}, true) END"
"""An expression that makes its own transaction durable, whatever the session was set to."""

# A commit waits for the standby only if it wrote to the log. This lock does, and it blocks no
# update of the row. With no synchronous standby, whatever can be read is already on disk.
_CONFIRM = f"""
SELECT {REQUIRE} FROM ledger_guard
 WHERE current_setting('synchronous_standby_names') <> '' LIMIT 1 FOR KEY SHARE
"""

_thread = threading.local()


def confirm() -> None:
    """Wait until all that this connection has read is durable, or raise one of `Unreachable`.

    Inside a transaction, it is that transaction's commit that waits.
    """
    query(_CONFIRM, {"waived": waived})
    note_commit()


def note_commit() -> None:
    """Call after a statement that included `REQUIRE` and wrote something."""
    after_commit(lambda: setattr(_thread, "commits", acknowledged() + 1))


def acknowledged() -> int:
    """How many of this thread's commits have been acknowledged as durable."""
    return getattr(_thread, "commits", 0)
