from datetime import datetime
from itertools import islice

import pytest

from ledger.errors import Invalid
from workers.schedules import cron


def ticks(expression, after, count=3, zone="Europe/Paris"):
    found = cron.ticks(expression, zone, datetime.fromisoformat(f"{after}Z"))
    return [f"{tick:%d %H:%M}" for tick in islice(found, count)]


# In 2027, Paris goes from 02:00 to 03:00 on 28 March, and from 03:00 to 02:00 on 31 October.
@pytest.mark.parametrize(
    ("expression", "after", "in_utc"),
    [
        ("30 2 * * *", "2027-03-27T00:00", ["27 01:30", "28 01:00", "29 00:30"]),
        ("0,30 2,3 * * *", "2027-03-28T00:00", ["28 01:00", "28 01:30", "29 00:00"]),
        ("30 * * * *", "2027-03-28T00:00", ["28 00:30", "28 01:30", "28 02:30"]),
        ("*/30 2 * * *", "2027-03-28T00:00", ["29 00:00", "29 00:30", "30 00:00"]),
        ("30 2 * * *", "2027-10-30T00:00", ["30 00:30", "31 00:30", "01 01:30"]),
        ("30 2 * * *", "2027-10-31T01:10", ["01 01:30", "02 01:30", "03 01:30"]),
        ("30 * * * *", "2027-10-31T00:00", ["31 00:30", "31 01:30", "31 02:30"]),
    ],
)
def test_daylight_saving(expression, after, in_utc):
    assert ticks(expression, after) == in_utc


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        (" 30\t9 * *\xa0mon\u2013fri\n", "30 9 * * MON-FRI"),
        ('"@Daily"', "0 0 * * *"),
        ("0 0 l * *", "0 0 L * *"),
    ],
)
def test_an_expression_is_read_as_people_paste_it(typed, read):
    assert cron.read(typed) == read and cron.in_words(read)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "0 fields"),
        ("* * * * * *", "6 fields"),
        ("61 * * * *", "Bad minute"),
        ("0 0 31 2 *", "Bad day-of-month"),
        ("0 0 */31 2 MON#5", "never ticks"),
        ("0 0 * * \xb2L", "not ASCII"),
        ("0 0 * * \0", "Bad day-of-week"),
    ],
)
def test_a_bad_expression_is_refused_with_its_cause(typed, cause):
    with pytest.raises(Invalid, match=cause):
        cron.read(typed)


def test_a_zone_must_be_named_in_full():
    assert cron.read_zone(" america/new york ") == "America/New_York"
    for typed in ("Paris", "Europe/Pariss", "CET", "+01:00", ""):
        with pytest.raises(Invalid, match="Europe/Paris"):
            cron.read_zone(typed)
