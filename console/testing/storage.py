"""What only a throwaway database allows: moving its clock on, and putting it back as it was."""

from collections.abc import Callable
from datetime import datetime

from ledger.apps import connected
from ledger.store import clock, durability
from ledger.store.queries import testing

_saved_for: object = None


def install() -> None:
    durability.waived = True
    testing.install_clock()
    testing.save_tables("empty")


def skip_to(moment: datetime) -> None:
    testing.advance_clock(moment)
    clock.refresh()


def reset(code: object, publish: Callable[[], None]) -> None:
    """Empty the ledger, and call `publish`. Its rows are reused while `code` stays the same."""
    global _saved_for
    if code == _saved_for:
        _restore("published")
        return
    _restore("empty")
    publish()
    testing.save_tables("published")
    _saved_for = code


def _restore(schema: str) -> None:
    testing.restore_tables(schema)
    # What is cached from the database is dropped on connecting, since it may have been restored.
    connected.send(None)
    testing.skip_flushing()
    clock.refresh()
