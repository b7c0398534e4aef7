"""Measures `counterfoil match` on a large statement: python -m benchmarks.statements [ROWS]

Each row has a call of its own in the ledger, except that one in a hundred differs. The figures are
those of the command's process, and leave out PostgreSQL's.
"""

import os
import subprocess
import sys
import tempfile
import time
from decimal import Decimal
from pathlib import Path
from uuid import uuid4

import xlsxwriter

from console import startup

CALLS_PER_TASK = 500
HEADER = ["source_id", "type", "created", "gross", "fee", "currency", "description"]


def fill(count: int) -> None:
    from counterfoil import codec
    from ledger.format import facts as f
    from ledger.store import writer
    from tests.support.books import add_call
    from tests.support.unattended import WORKER

    for first in range(0, count, CALLS_PER_TASK):

        def begin(draft, first=first):
            draft.add(f.TaskCreated(version="1"), input=b"{}")
            draft.add(f.TaskClaimed(worker=WORKER, epoch=1))
            for n in range(first, min(first + CALLS_PER_TASK, count)):
                arguments = {"charge": f"ch_{n:024}", "amount": Decimal(100 + n) / 100}
                add_call(draft, "refund", arguments, {"id": f"re_{n:024}", "status": "succeeded"})
            draft.add(f.TaskCompleted(), result=codec.encode(None))

        writer.create(uuid4(), "command", "support", begin)


def rows(count: int):
    yield HEADER
    for n in range(count):
        gross = -(100 + n + (n % 100 == 0)) / 100
        yield [f"re_{n:024}", "refund", "2026-12-01 09:30:00", gross, 0.3, "eur", f"Refund {n}"]


def measure(file: Path) -> None:
    command = [sys.executable, "-m", "console", "match", str(file), "--tool", "refund", "--json"]
    command += ["--reference", "source_id=result.id", "--amount", "gross=amount"]
    began = time.monotonic()
    with tempfile.TemporaryFile() as out:
        _, status, used = os.wait4(subprocess.Popen(command, stdout=out).pid, 0)
        out.seek(0)
        counts = out.readline().decode().partition('"counts": ')[2].partition("}")[0]
    print(f"{file.name}, {file.stat().st_size / 1e6:.1f} MB: {counts.lstrip('{')}")
    print(
        f"  exit {os.waitstatus_to_exitcode(status)} after {time.monotonic() - began:.1f} s, with "
        f"{used.ru_utime + used.ru_stime:.1f} s of processor time, "
        f"and {used.ru_maxrss * 1024 / 1e6:.0f} MB at the peak",
        flush=True,
    )


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as home:
        os.environ["COUNTERFOIL_HOME"] = home
        os.environ.pop("DATABASE_URL", None)
        startup.load_django(quiet=True)
        from console.install import schema
        from ledger.store.database import query

        with startup.database():
            schema.migrate()
            fill(count)
            query("ANALYZE")
            text, book, large = (Path(home, name) for name in ("a.csv", "a.xlsx", "too-large.csv"))
            with text.open("w") as file:
                file.writelines(",".join(map(str, row)) + "\n" for row in rows(count))
            with xlsxwriter.Workbook(book, {"constant_memory": True}) as workbook:
                sheet = workbook.add_worksheet()
                for number, row in enumerate(rows(count)):
                    sheet.write_row(number, 0, row)
            with large.open("wb") as file:
                file.truncate(2**30)
            for statement in (text, book, large):
                measure(statement)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
