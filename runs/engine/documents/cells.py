"""A cell's value as its author saw it, and as a program should get it."""

import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache, lru_cache

from openpyxl.utils.datetime import to_excel
from xlfmt import format_value

# Excel shows these two by the reader's own regional settings, which the file does not hold.
_REGIONAL = ("mm-dd-yy", "m/d/yy h:mm")
_DAY = 86_400  # seconds
_LITERAL = r'"[^"]*"|\\.|\[[^]]*\]'
_OTHER_CALENDAR = re.compile(r"\[\$-[0-9a-f]{5,}\]|\[DBNum", re.IGNORECASE)
_PADDED_CODE = re.compile(r"0[-0 \\]*0")
# openpyxl's own spelling of Excel's accounting format lacks the semicolons between its sections.
_UNDIVIDED = re.compile(r"(?<=\))(?=_\()")
_FORMULA = re.compile(r"\s*(?:=.|[-+@].*(?:[A-Za-z]\(|\|))", re.DOTALL)


@lru_cache(maxsize=10_000, typed=True)  # dates and prices repeat, and the library parses the format anew each time
def shown(value: object, number_format: str) -> str:
    """The value in its number format. Where that would hide it, or cannot be followed, it is given plainly."""
    usable = _usable(number_format, isinstance(value, date | time | timedelta))
    if usable is None or isinstance(value, str):
        return plain(value)
    try:
        text = str(format_value(_without_unshown_time(value, usable), usable)).strip()
        # Some formats, among them two that Excel offers, show that a number is negative only by its colour.
        if isinstance(value, int | float) and value < 0 and text == shown(-value, number_format):
            return text if text == shown(0, number_format) else f"-{text}"
    except (ArithmeticError, LookupError, ValueError):
        return plain(value)
    return text if text.strip("#") else plain(value)


def _without_unshown_time(value: object, number_format: str) -> object:
    """Excel drops the seconds or minutes that it does not show. The library would round 23:59:45 up to the next day."""
    if not isinstance(value, datetime | time | timedelta):
        return value
    days, unit = to_excel(value), _finest_unit(number_format)  # type: ignore[no-untyped-call]
    return int(round(days * _DAY) / unit) * unit / _DAY if unit else days


@cache
def _finest_unit(number_format: str) -> int:
    """In seconds: a minute or an hour, or 0 for a format that shows seconds."""
    codes = re.sub(r'"[^"]*"|\\.|\[(?![hms]+\])[^]]*\]|am/pm', "", number_format.lower())
    return 0 if "s" in codes else 60 if re.search(r"h.*m|\[m", codes) else 3_600


def stored(value: object, number_format: str) -> str:
    """The value for a program. A code such as 00042 keeps its zeros, and text never becomes a formula."""
    if isinstance(value, int) and _PADDED_CODE.fullmatch(number_format):
        return shown(value, number_format)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else plain(value)


def plain(value: object) -> str:
    match value:
        case bool():
            return str(value).upper()
        case float():
            return f"{Decimal(f'{value:.15g}'):f}"  # Excel keeps 15 digits; the rest is noise from binary fractions
        case datetime():
            return str(value).removesuffix(" 00:00:00")
        case timedelta():
            minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case _:
            return str(value)


@cache
def _usable(number_format: str, is_date: bool) -> str | None:
    """The format as the formatting library needs it, or None if the plain value is truer."""
    if number_format.lower() in ("general", "@", *_REGIONAL) or _OTHER_CALENDAR.search(number_format):
        return None
    if not is_date:
        return _UNDIVIDED.sub(";", number_format)
    if re.search("[beg]", re.sub(_LITERAL, "", number_format), re.IGNORECASE):  # the years of an era
        return None
    # The library drops the bare dots of `dd.mm.yyyy`.
    return re.sub(rf"({_LITERAL})|\.(?!0)", lambda found: found[1] or "\\.", number_format)


@cache
def date_order(number_format: str) -> str | None:
    """For a format that gives dates such as 03/04/25, which part is which."""
    if _usable(number_format, True) is None:
        return None
    parts = re.findall("d+|m+|y+", re.sub(_LITERAL, "", number_format.split(";")[0]).lower().partition("h")[0])
    if "d" not in "".join(parts) or parts[0] == "yyyy" or any(part.startswith("mmm") for part in parts):
        return None
    return ", ".join({"d": "day", "m": "month", "y": "year"}[part[0]] for part in parts if not part.startswith("ddd"))
