"""Lets a migration give a very large table a new layout.

The old table is set aside, and copied into the new one in batches, each in its own transaction.
So memory does not grow with the table, and a conversion that is interrupted goes on from its last
batch. Every batch is read back and compared with the old rows before it commits. The old table is
dropped only in the last transaction. Released migrations import this module, so keep its interface.

To `identity`, copied events look like a dump that was loaded. That is harmless for the first
release, which kept no record of its database. A later conversion of events must record it again.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from django.db import connection, transaction

from ledger.errors import StartupError
from ledger.format.findings import Progress, no_progress

BATCH = 5000

# A role that was given the old table to read, as for reports, can go on reading the new one.
_READERS = """
SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
  FROM pg_class, aclexplode(relacl) WHERE oid = '{}'::regclass AND privilege_type = 'SELECT'"""

Display = Callable[[str], AbstractContextManager[Progress]]
"""Takes the words for what is being done, and gives a function that shows how far it is."""


def no_display(doing: str) -> AbstractContextManager[Progress]:
    return contextlib.nullcontext(no_progress)


_display: ContextVar[Display] = ContextVar("display", default=no_display)


@contextlib.contextmanager
def shown_on(display: Display) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """Call it from `RunPython`, in a migration that is not atomic."""

    rows: str
    """What the rows are called in messages."""
    table: str
    """While it is converted, the old table has this name with `_old` after it."""
    key: Sequence[str]
    """The columns of the old table's primary key."""
    is_done: str
    """SQL that tells whether `table` has the new layout. The migration may have been killed after
    the conversion, and before Django recorded it."""
    begin: Sequence[str]
    copy: str
    """SQL that inserts the rows of `batch`, which is some rows of the old table."""
    count_copied: str
    """SQL that counts the rows of `batch` that read back from the new table as they should."""
    finish: Sequence[str]
    """Runs after the last batch, and must drop the old table."""

    def __call__(self, *_: Any) -> None:
        _run("SET statement_timeout = 0")
        if _run(f"SELECT to_regclass('{self._old}')") == [(None,)]:
            if _run(self.is_done) == [(True,)]:
                return
            self._set_aside()
        with _display.get()(f"Converting {self.rows}") as progress:
            [(total,)] = _run(f"SELECT count(*) FROM {self._old}")
            while done := self._copy_batch():
                progress(done / total)
        with _display.get()(f"Indexing {self.rows}") as progress, transaction.atomic():
            _run("DROP TABLE ledger_conversion; SET LOCAL maintenance_work_mem = '128MB'")
            readers = _run(_READERS.format(self._old))
            for done, statement in enumerate(self.finish, 1):
                _run(statement)
                progress(done / len(self.finish))
            for (role,) in readers:
                _run(f"GRANT SELECT ON {self.table} TO {role}")

    @property
    def _old(self) -> str:
        return f"{self.table}_old"

    @transaction.atomic
    def _set_aside(self) -> None:
        """The old table gets a name that no process knows, so no row is added behind the copy."""
        _run(f"ALTER TABLE {self.table} RENAME TO {self._old}")
        _run(f"ALTER INDEX {self.table}_pkey RENAME TO {self._old}_pkey")
        # Its one row has how many rows are copied, and the key of the last.
        _run(
            f"""CREATE TABLE ledger_conversion AS SELECT 0::bigint AS done, {", ".join(self.key)}
                  FROM (SELECT) one LEFT JOIN {self._old} ON false"""
        )
        for statement in self.begin:
            _run(statement)

    @transaction.atomic
    def _copy_batch(self) -> int:
        """Returns how many rows have been copied in all, or 0 if there were no more."""
        # A batch that a crash loses is copied again, and the last transaction waits for the disk.
        _run("SET LOCAL synchronous_commit = off; SET LOCAL jit = off; SET LOCAL enable_sort = off")
        [(done,)] = _run("SELECT done FROM ledger_conversion")
        key, backwards = ", ".join(self.key), ", ".join(f"{name} DESC" for name in self.key)
        later = f"WHERE ({key}) > (SELECT {key} FROM ledger_conversion)" if done else ""
        batch = f"WITH batch AS (SELECT * FROM {self._old} {later} ORDER BY {key} LIMIT {BATCH})"
        _run(f"{batch} {self.copy}")
        [(copied,)] = _run(f"{batch} {self.count_copied}")
        moved = _run(
            f"""{batch} UPDATE ledger_conversion
                SET done = done + (SELECT count(*) FROM batch),
                    ({key}) = (SELECT {key} FROM batch ORDER BY {backwards} LIMIT 1)
                WHERE EXISTS (SELECT FROM batch) RETURNING done"""
        )
        if moved and moved != [(done + copied,)]:
            raise StartupError(
                f"Some {self.rows} did not read back as they were, so the upgrade has stopped. "
                f"Nothing is lost: the table {self._old} has them all. Report this as a bug."
            )
        return int(moved[0][0]) if moved else 0


def _run(sql: str) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return list(cursor.fetchall()) if cursor.description else []
