"""Putting outputs into a URL, so that each stays one value whatever characters it holds."""

import re
from collections.abc import Sequence
from urllib.parse import quote, unquote

from runs.engine.values import shorten

_URL_NAME = re.compile(r"(?:url|uri|href|link|endpoint)s?$", re.IGNORECASE)
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_HOST_SO_FAR = re.compile(_SCHEME.pattern + r"[^/?#]*")

# A piece of a string, and whether an earlier step gave it.
Piece = tuple[str, bool]


def is_url(argument: str, pieces: Sequence[Piece]) -> bool:
    """Whether a string is a URL, judging by the argument's name and by the text that the plan itself wrote."""
    written = [text for text, is_output in pieces if not is_output]
    if _URL_NAME.search(argument):
        return True
    if not written or any(re.search(r"\s", text) for text in written):
        return False
    first, begins_with_output = pieces[0]
    return bool(_SCHEME.match(first)) and (not begins_with_output or written[0][0] in "/?&")


def join_url(pieces: Sequence[Piece]) -> str:
    """The URL with each output encoded as one value. Raises ValueError if one would lead to another path."""
    url = ""
    in_path: list[tuple[int, int]] = []
    for index, (text, is_output) in enumerate(pieces):
        if not is_output:
            url += text
            continue
        # The line end of a one-line file is not a part of its value.
        value, start = text.rstrip("\r\n"), len(url)
        if index == 0 or not (_SCHEME.match(url) or url.startswith("/") or "?" in url):
            url += value
        elif url.startswith("file:"):
            url += quote(value)
            in_path.append((start, len(url)))
        elif _HOST_SO_FAR.fullmatch(url):
            # Straight after a host, an output that begins with a slash is the rest of the address.
            url += value if value.startswith("/") and not url.endswith("/") else quote(value, safe=":[]")
        else:
            url += quote(value, safe="")
            in_path += [] if re.search("[?#]", url) else [(start, len(url))]
    for start, end in in_path:
        _check_segments(url, start, end)
    return url


def _check_segments(url: str, start: int, end: int) -> None:
    """Refuse `..` and empty segments: servers read an encoded `..` as the parent, and `/items/` as all items."""
    around = re.split("[?#]", url[url.rfind("/", 0, start) + 1 :])[0].split("/")[: url.count("/", start, end) + 1]
    if around == [""]:
        raise ValueError("An earlier step gave an empty value for a part of the URL's path")
    for segment in map(unquote, around):
        if segment in (".", ".."):
            raise ValueError(f"An earlier step gave `{shorten(segment)}` as a part of the URL's path")
