"""Opens a CSV file or a workbook, and finds its header. Libraries work out the format."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import charset_normalizer

from ledger.errors import Invalid
from ledger.statements.choices import simplified

MOST_BYTES = 32 * 1024 * 1024
MOST_ROWS = 200_000
_MOST_UNPACKED = 256 * 1024 * 1024
_HEADER_WITHIN = 50
# Which other code page a file is in could only be guessed from a few letters.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252"]
# A value beyond column CZ or row 299,999. The reader would fill all the space up to it.
_FAR_CELL = re.compile(
    rb' r="(?:(?:[A-Z]{3}|[D-Z][A-Z])\d+|[A-Z]+(?:\d{7}|[3-9]\d{5}))"[^<>/]*><(?!/)'
)
_SHORTER = "Ask the provider for a shorter period."

Cells = Sequence[Any]
NumberedRow = tuple[int, Cells]


def unreadable(message: str) -> Invalid:
    return Invalid("unreadable_statement", message)


def require_small(size: int) -> None:
    if size > MOST_BYTES:
        raise unreadable(f"The file is larger than the limit of {MOST_BYTES >> 20} MiB. {_SHORTER}")


def text_of(cell: object) -> str:
    if isinstance(cell, float):  # A spreadsheet keeps 15 digits, and the rest is noise.
        return f"{cell:.15g}"
    return str(cell).strip()


@dataclass
class Table:
    """`rows` can be read once. It has the rows below the header that are not empty."""

    header: list[str]
    rows: Iterator[NumberedRow]

    def index(self, column: str) -> int:
        exact = [n for n, name in enumerate(self.header) if name == column]
        alike = [n for n, name in enumerate(self.header) if simplified(name) == simplified(column)]
        if len(found := exact or alike) > 1:
            raise unreadable(f"The file has several columns named {column!r}. Rename one.")
        if not found:
            names = ", ".join(repr(name[:40]) for name in self.header[:60] if name)
            raise unreadable(f"The file has no column {column[:60]!r}. Its columns are: {names}.")
        return found[0]

    def has(self, columns: Sequence[str]) -> bool:
        return {*map(simplified, columns)} <= {*map(simplified, self.header)}


def open_table(content: bytes, columns: Sequence[str] = (), sheet: str = "") -> Table:
    """The table whose header has these columns, or else the likeliest one."""
    require_small(len(content))
    if content.startswith(b"%PDF"):
        raise unreadable("The file is a PDF. Ask the provider for CSV or xlsx.")
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise unreadable("It is an old .xls workbook, or has a password. Save it as CSV or xlsx.")
    sheets = _sheets(content, sheet) if content.startswith(b"PK\3\4") else [("", _lines(content))]
    tables = {name: table for name, rows in sheets if (table := _table(rows, columns))}
    if not tables:
        raise unreadable("The file is empty.")
    fitting = [name for name, table in tables.items() if columns and table.has(columns)]
    if len(fitting) > 1:
        names = ", ".join(map(repr, fitting))
        raise unreadable(f"Several sheets have these columns: {names}. Name the sheet to match.")
    return tables[fitting[0]] if fitting else max(tables.values(), key=lambda t: len(t.header))


def _table(rows: Iterator[NumberedRow], columns: Sequence[str]) -> Table | None:
    filled = _limited(row for row in rows if any(map(text_of, row[1])))
    if not (top := list(islice(filled, _HEADER_WITHIN))):
        return None
    names = [[text_of(cell) for cell in cells] for _, cells in top]
    wanted = {*map(simplified, columns)}
    widest = max(sum(map(bool, row)) for row in names)

    def likeness(number: int) -> tuple[int, bool]:
        """A title above the header has fewer cells, and a row below it has numbers."""
        words = [name for name in names[number] if name[:1].isalpha() and not name.endswith(":")]
        return len(wanted & {*map(simplified, names[number])}), len(words) > max(widest / 2, 1)

    at = max(range(len(top)), key=likeness)
    return Table(names[at], chain(top[at + 1 :], filled))


def _limited(rows: Iterator[NumberedRow]) -> Iterator[NumberedRow]:
    yield from islice(rows, MOST_ROWS + _HEADER_WITHIN)
    if next(rows, None):
        raise unreadable(f"The file has more than the limit of {MOST_ROWS:,} rows. {_SHORTER}")


def _lines(content: bytes) -> Iterator[NumberedRow]:
    import clevercsv  # It is slow to import, and only a match needs it.

    # The threshold is off, since a statement's ids look like noise to a test for natural text.
    found = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=100)
    encodings = [name for match in found for name in match.could_be_from_charset]
    encoding = "utf_8_sig" if "utf_8" in encodings else next(iter(encodings), None)
    del found
    if encoding is None:
        raise unreadable("The file is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    text = io.TextIOWrapper(io.BytesIO(content), encoding, newline=None)
    sample = "".join(text.readlines(8192))[:32_768]
    if "\0" in sample:
        line = sample.partition("\0")[0].count("\n") + 1
        raise unreadable(
            f"Line {line} has a NUL character, so the file is damaged, or is neither CSV nor xlsx. "
            "Remove that character, or save the file as one of those."
        )
    delimiters = [mark for mark in ",;\t|" if mark in sample]
    dialect = clevercsv.Detector().detect(sample, delimiters=delimiters) if delimiters else None
    text.seek(0)
    delimiter = (dialect and dialect.delimiter) or next(iter(delimiters), ",")
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error as error:
        message = f"Row {number + 1} is not valid CSV ({error}). Check its quotation marks."
        raise unreadable(message) from None


def _sheets(content: bytes, wanted: str) -> Iterator[tuple[str, Iterator[NumberedRow]]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        _require_small_workbook(content)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if wanted:
            names = [name for name in book.sheet_names if simplified(name) == simplified(wanted)]
        if wanted and not names:
            listed = ", ".join(map(repr, book.sheet_names))
            raise unreadable(f"The workbook has no sheet {wanted[:60]!r}. It has: {listed}.")
        for name in names:
            if (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).start:
                yield name, enumerate(sheet.iter_rows(), 1)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        message = f"The workbook cannot be read ({error}). Save it again, as CSV or xlsx."
        raise unreadable(message) from None


def _require_small_workbook(content: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise unreadable(
                "The file is an archive, but no xlsx workbook. Save it as CSV or xlsx."
            )
        if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED:
            limit = f"{_MOST_UNPACKED >> 20} MiB"
            raise unreadable(f"The workbook unpacks to more than the limit of {limit}. {_SHORTER}")
        for name in (name for name in archive.namelist() if name.startswith("xl/worksheets/")):
            with archive.open(name) as member:
                block = b""
                while more := member.read(1 << 20):
                    if _FAR_CELL.search(block := block[-200:] + more):
                        raise unreadable(
                            f"A sheet goes beyond the limit of {MOST_ROWS:,} rows or column CZ. "
                            "Delete what is there, or ask the provider for a shorter period."
                        )
