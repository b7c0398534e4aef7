"""A statement gives the same rows however it was saved, or a message that names the cause."""

import io
from datetime import date
from decimal import Decimal

import pytest
import xlsxwriter

from ledger.errors import Invalid
from ledger.statements import cells, rows, tables
from ledger.statements.choices import Choices

CLEAN = "source_id,type,gross\nre_é1,refund,1234.50\n1002,refund,-7.00\nre_3,refund,1000\n"
GERMAN = (
    "Source ID;Type;GROSS \r\nre_é1;refund;1.234,50 €\r\n1002;refund;-7,00\r\nre_3;refund;1.000\r\n"
)
EXPECTED = [("re_é1", Decimal("1234.5")), ("1002", -7), ("re_3", 1000)]


def read(content, **given):
    choices = Choices("refund", "source_id=result.id", "gross=amount", **given)
    content = content.encode() if isinstance(content, str) else content
    table = tables.open_table(content, choices.columns(), choices.sheet)
    return [(row.reference, row.amount) for row in rows.read(table, choices, ())[0]]


def workbook(top=0, **sheets):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        for name, lines in sheets.items():
            sheet = book.add_worksheet(name)
            for number, line in enumerate(lines, top):
                sheet.write_row(number, 1, line)
    return file.getvalue()


SHEET = [["Source id", "Gross"], ["re_é1", 1234.2 + 0.3], [1002, -7], ["re_3", "1,000.00"]]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("1234.50", '"$1,234.50"').replace("-7.00", "(7.00)"),
        CLEAN.replace(",", " , ").replace("1234.50", "1.2345E+03"),
        GERMAN.encode("cp1252"),
        GERMAN.replace("1.234,50 €", "1,2345E+03"),
        CLEAN.replace("-7.00", "\uff0d\uff17\uff0e\uff10\uff10"),
        f"sep=;\n{GERMAN}",
        "Statement for December, 2026\nAccount:,17\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN + "Total,,2227.50\nEnd of statement\n",
        CLEAN.replace("1002,", "source_id,type,gross\n1002.0,"),
        workbook(3, Notes=[["Nothing here"]], December=[["A title"], [], *SHEET]),
    ],
    ids=range(14),
)
def test_it_reads_the_same(content):
    assert read(content) == EXPECTED


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "is empty"),
        ("id,gross\na,1", "no column 'source_id'. Its columns are: 'id', 'gross'"),
        ("source_id,gross,gross\na,1,2", "several columns named"),
        ("source_id,gross\na,1.000", "Row 2 has the amount 1.000, and nothing"),
        ("source_id,gross\na,1\nb,n/a", "Row 3 has 'n/a'"),
        ("source_id,gross\na,1\nb,", "Row 3 has nothing"),
        ("source_id,gross\na,12,50\nb,1\nc,2", "Row 2 has more cells"),
        ('source_id,gross\na,1\n"b,2\nc,3', "Row 3 is not valid CSV"),
        ("source_id,gross\n1.23457E+15,1", "a spreadsheet has rounded"),
        (f"source_id,gross\na,1\nb,{'REFUND' * 40}", "Row 3 has 'REFUNDREFUND"),
        ("source_id,gross\na,1\nb\0,2", "Line 3 has a NUL"),
        (b"%PDF-1.7", "is a PDF"),
        (workbook(A=SHEET)[:900], "workbook cannot be read"),
        (workbook(A=SHEET, B=SHEET), "Several sheets"),
        (workbook(1_000_000, A=SHEET), "beyond the limit"),
    ],
    ids=range(15),
)
def test_what_cannot_be_read_is_named(content, said):
    with pytest.raises(Invalid, match=said):
        read(content)


def test_a_choice_settles_what_is_ambiguous():
    assert read("source_id,gross\na,1.000", decimal_mark=",") == [("a", 1000)]
    assert read("source_id,gross\na,1.250", decimal_mark=".") == [("a", Decimal("1.25"))]
    assert read(workbook(A=SHEET[:2], B=SHEET), sheet="b") == EXPECTED


def test_a_filter_ignores_how_its_word_is_typed():
    assert read(CLEAN.replace("refund", "Refund.", 1), where=("type=refund",)) == EXPECTED


def test_a_row_that_only_claims_to_be_the_total_is_kept():
    assert read(CLEAN + "Total,,5.00\n")[-1] == ("Total", 5)


def test_a_file_past_the_limits_is_refused(monkeypatch):
    with pytest.raises(Invalid, match="limit of 32 MiB"):
        read(b"x" * (tables.MOST_BYTES + 1))
    monkeypatch.setattr(tables, "MOST_ROWS", 100)
    with pytest.raises(Invalid, match="limit of 100 rows"):
        read(CLEAN + "a,refund,1\n" * 200)


def test_a_column_shows_whether_its_days_come_first():
    assert cells.DayColumn(["13/02/2026"]).readings("01/02/2026", 2) == {date(2026, 2, 1)}
    assert cells.DayColumn(["02/13/2026"]).readings("01/02/2026", 2) == {date(2026, 1, 2)}
    assert len(cells.DayColumn([]).readings("01/02/2026", 2)) == 2
    with pytest.raises(Invalid, match="Row 2 has 'March'"):
        cells.DayColumn([]).readings("March", 2)


@pytest.mark.parametrize("cell", [46082, 46082.75, "46082", " 46082,75", "20260301", 20260301.0])
def test_a_date_may_be_a_spreadsheets_serial_number(cell):
    assert cells.DayColumn([cell]).readings(cell, 2) == {date(2026, 3, 1)}
