"""How long a server has asked us to wait."""

import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that `Retry-After` gives, as a number or as a date. None if it is absent or cannot be read."""
    asked = headers.get("retry-after", "").strip()
    if asked.replace(".", "", 1).isdecimal():
        return float(asked[:15])
    if (until := _timestamp(asked)) is None:
        return None
    # The server's clock may differ from ours, so its date is compared with its own time where it gives that.
    return max(until - (_timestamp(headers.get("date", "")) or time.time()), 0)


def _timestamp(date: str) -> float | None:
    try:
        parts = parsedate_tz(date)
        return mktime_tz(parts) if parts else None
    except (ValueError, OverflowError):
        return None
