"""Measures `counterfoil match` on a large statement: python -m benchmarks.statements [--rows N]

Each row has a call of its own in the ledger, and one in a hundred differs. Filling the ledger takes
longer than the match, and is not counted. The figures are those of the command's process.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from decimal import Decimal
from pathlib import Path
from uuid import uuid4

import xlsxwriter
from django.db import connection

from console import startup

CALLS_PER_TASK = 5
BATCH = 1000
HEADER = ["source_id", "type", "created", "gross", "fee", "currency", "description"]


def load_calls(numbers: range) -> None:
    from benchmarks import verify_ledger
    from counterfoil import codec
    from ledger.format import facts as f
    from ledger.store.draft import FirstDraft
    from tests.support.books import add_call
    from tests.support.unattended import WORKER

    drafts = []
    for first in range(0, len(numbers), CALLS_PER_TASK):
        drafts.append(draft := FirstDraft(uuid4(), "command", "support"))
        draft.add(f.TaskCreated(version="1"), input=b"{}")
        draft.add(f.TaskClaimed(worker=WORKER, epoch=1))
        for n in numbers[first : first + CALLS_PER_TASK]:
            arguments = {"charge": f"ch_{n:024}", "amount": Decimal(100 + n) / 100}
            add_call(draft, "refund", arguments, {"id": f"re_{n:024}", "status": "succeeded"})
        draft.add(f.TaskCompleted(), result=codec.encode(None))
    verify_ledger.load(drafts)


def fill(count: int) -> None:
    """Other processes do it. A command's peak memory would include what its parent had."""
    from ledger.models import Intent
    from ledger.store.database import query

    if present := Intent.objects.count():
        if present != count:
            sys.exit(f"That ledger has {present:,} calls, and not {count:,}. Use an empty folder.")
        return
    began = time.monotonic()
    connection.close()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        batches = [range(first, min(first + BATCH, count)) for first in range(0, count, BATCH)]
        pool.map(load_calls, batches, chunksize=1)
    query("ANALYZE")
    print(f"Filled the ledger with {count:,} calls in {time.monotonic() - began:.0f} s", flush=True)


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


def main(count: int, kept: str | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["COUNTERFOIL_HOME"] = kept or scratch
        os.environ.pop("DATABASE_URL", None)
        startup.load_django(quiet=True)
        from console.install import schema

        with startup.database():
            schema.migrate()
            fill(count)
            text, book, large = (Path(scratch, n) for n in ("a.csv", "a.xlsx", "too-large.csv"))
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--keep", metavar="FOLDER", help="keep the ledger there, for the next run")
    options = parser.parse_args()
    main(options.rows, options.keep)
