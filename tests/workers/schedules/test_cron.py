from datetime import datetime, timedelta
from itertools import islice, pairwise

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
        ("0 9-5 * * *", "9-5 runs backwards"),
        ("0 0 * * FRI-MON/0", "Bad day-of-week"),
        ("0 0 * * 8-1", "Bad day-of-week"),
        ("0 0 * NOV-0 *", "Bad month"),
        ("0 0 31 2 *", "Bad day-of-month"),
        ("0 0 */31 2 MON#5", "never ticks"),
        ("0 0 * * \xb2L", "not ASCII"),
        ("0 0 * * \0", "Bad day-of-week"),
    ],
)
def test_a_bad_expression_is_refused_with_its_cause(typed, cause):
    with pytest.raises(Invalid, match=cause):
        cron.read(typed)


@pytest.mark.parametrize(
    ("days", "in_march"),  # 1 March 2027 is a Monday.
    [
        ("SAT-SUN", [6, 7]),
        ("mon-Sun", [1, 2, 3, 4, 5, 6, 7]),
        ("FRI-MON", [1, 5, 6, 7]),
        ("5-0", [5, 6, 7]),
        ("sat-7", [6, 7]),
        ("7-2", [1, 2, 7]),
        ("7-0", [7]),
        ("SUN-SUN", [7]),
        ("WED,sat-00", [3, 6, 7]),
        ("MON-SUN/2", [1, 3, 5, 7]),
        ("SAT-TUE/2", [1, 6]),
    ],
)
def test_a_range_of_days_may_pass_the_end_of_the_week(days, in_march):
    expression = cron.read(f"0 9 * * {days}")
    found = ticks(expression, "2027-03-01T00:00", len(in_march) + 1, "UTC")
    assert [int(tick[:2]) for tick in found] == [*in_march, in_march[0] + 7]
    assert expression == f"0 9 * * {days.upper()}" and cron.in_words(expression)


@pytest.mark.parametrize("months", ["nov-feb", "11-2"])
def test_a_range_of_months_may_pass_the_end_of_the_year(months):
    after = datetime.fromisoformat("2027-03-01T00:00Z")
    found = cron.ticks(cron.read(f"0 0 1 {months} *"), "UTC", after)
    assert [tick.month for tick in islice(found, 5)] == [11, 12, 1, 2, 11]


def test_a_zone_must_be_named_in_full():
    assert cron.read_zone(" america/new york ") == "America/New_York"
    for typed in ("Paris", "Europe/Pariss", "CET", "+01:00", ""):
        with pytest.raises(Invalid, match="Europe/Paris"):
            cron.read_zone(typed)


@pytest.mark.parametrize("expression", ["30 2 * * *", "*/20 * * * *", "30 1-3 * * *", "0 0 1 * *"])
@pytest.mark.parametrize("day", ["2027-03-27", "2027-10-30"])
def test_the_latest_tick_is_one_that_was_due_also_when_the_clocks_change(expression, day):
    zone, start = "Europe/Berlin", datetime.fromisoformat(day + "T22:00Z")
    for tick, following in pairwise(islice(cron.ticks(expression, zone, start), 25)):
        for moment in (tick, following - timedelta(seconds=1)):
            assert cron.latest_tick(expression, zone, moment) == tick
