"""What a spreadsheet makes of an export's CSV."""

import json
import re

import pytest

from tests.ledger.exports.support import Bundle
from tests.support.waiting import unique
from tests.workers.register.support import money, paid, rows_of

pytestmark = pytest.mark.slow


def test_a_spreadsheet_gets_numbers_as_numbers_and_text_as_text(own):
    note = "=cmd\u202e\U000e0041" + "x" * 9000
    task = paid(
        unique("sheet"), money("-12.50", "=A1", note=note, card=4242424242424242, zip="01234")
    )
    bundle = Bundle.of(task=task.id)
    [row] = rows_of(bundle, "effects.csv")
    assert (row["arguments.amount"], row["result.fee"], row["currency"]) == (
        "-12.50",
        "-0.30",
        "'=A1",
    )
    assert (row["arguments.card"], "arguments.zip" in row) == ("'4242424242424242", False)
    assert json.loads(row["arguments"])["note"] == note and row["arguments"].isascii()
    assert b'"amount":-12.50' in bundle["effects.jsonl"]


def test_a_spreadsheet_that_splits_at_semicolons_finds_no_formula_either(own):
    arguments = money(1, 'x;=1+1;"@A1', note="a; -1+1;b", **{"n;=2+2": 3})
    bundle = Bundle.of(task=paid(unique("sheet"), arguments).id)
    cells = re.split("[;\n]", bundle["effects.csv"].decode())
    assert [cell for cell in cells if re.match(r'[\s"]*[=+@-]', cell)] == []
    [row] = rows_of(bundle, "effects.csv")
    assert json.loads(row["arguments"]) == arguments
