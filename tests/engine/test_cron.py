from datetime import UTC, datetime
from itertools import islice

import pytest

from runs.engine.cron import BadTimes, Times

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def coming(cron, after, count=3):
    times = Times(cron, "Europe/Berlin")
    later = islice(times.after(datetime.fromisoformat(after)), count)
    return [f"{times.local(each):%d %H:%M %Z}" for each in later]


def test_a_time_that_the_clocks_skip_comes_once_right_after():
    assert coming("0,30 2 * * *", "2030-03-30T12:00Z", 2) == ["31 03:00 CEST", "01 02:00 CEST"]


def test_a_time_that_the_clocks_repeat_comes_once():
    assert coming("30 2 * * *", "2030-10-26T12:00Z", 2) == ["27 02:30 CEST", "28 02:30 CET"]
    assert coming("30 2 * * *", "2030-10-27T01:10Z", 1) == ["28 02:30 CET"]  # asked in the repeated hour


def test_an_hourly_line_goes_on_through_the_repeated_hour():
    assert coming("0 * * * *", "2030-10-26T23:30Z") == ["27 02:00 CEST", "27 02:00 CET", "27 03:00 CET"]


def test_what_people_type_is_tidied():
    assert Times.read(" @Daily ", "america/new york", NOW) == Times("0 0 * * *", "America/New_York")
    assert Times.read("0  9 * *\tmon", "utc", NOW).in_words == "At 09:00 on Monday"


@pytest.mark.parametrize(
    ("cron", "zone", "message"),
    [
        ("0 9 * *", "UTC", "five fields"),
        ("0 0 9 * * MON", "UTC", "five fields"),
        ("0 25 * * *", "UTC", "bad hour"),
        ("0 9 * * ²L", "UTC", "cannot be read"),
        ("0 9 30 2 *", "UTC", "bad day-of-month"),
        ("0 9 */20 * 1L", "UTC", "never comes"),
        ("0 9 * * *", "Europe/Berln", "did you mean `Europe/Berlin`"),
        ("0 9 * * *", "../UTC", "no time zone"),
    ],
)
def test_a_wrong_line_or_zone_says_why(cron, zone, message):
    with pytest.raises(BadTimes, match=message):
        Times.read(cron, zone, NOW)
