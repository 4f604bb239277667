"""Times of day, as people and spreadsheets write them."""

import re

_TIME = re.compile(
    r"(?P<hour>[0-9]{1,2})(?::(?P<minute>[0-5][0-9])(?::00(?:\.0+)?)?)?\s*(?:(?P<half>[ap])\.?\s?m\.?)?", re.IGNORECASE
)
_NOON, _MIDNIGHT = 12 * 60, 24 * 60


def minutes_of(time: str) -> int:
    """The minutes since midnight, for `14:30`, `14:30:00`, `2:30 PM` or `2pm`. Raises ValueError."""
    found = _TIME.fullmatch(time.strip())
    if found:
        hour, minute = int(found["hour"]), int(found["minute"] or 0)
        if found["half"] and 1 <= hour <= 12:
            return hour % 12 * 60 + minute + (_NOON if found["half"].lower() == "p" else 0)
        if not found["half"] and found["minute"] and hour * 60 + minute <= _MIDNIGHT:
            return hour * 60 + minute
    raise ValueError(f"{time!r} is not a time of day.")


def clock(minutes: int) -> str:
    return f"{minutes // 60:02}:{minutes % 60:02}"


def may_mean_afternoon(time: str, day: range) -> bool:
    """Whether it is like `2:00` in a working day of 9 to 5: outside the day as it stands, and inside it as PM."""
    is_bare = re.fullmatch(r"[1-9](?::[0-9]{2})+", time.strip())
    return bool(is_bare) and minutes_of(time) < day.start and minutes_of(time) + _NOON < day.stop
