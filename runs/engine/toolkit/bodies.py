"""Reading the body of an HTTP answer as text or as JSON."""

import json
from contextlib import suppress
from decimal import Decimal

from w3lib.encoding import html_to_unicode

from runs.engine.text import NotText, codec_name, decode
from runs.engine.toolkit.http import Response
from runs.engine.values import Json, JsonObject, storable

_MOST_FLOAT_DIGITS = 17


def read_body(response: Response) -> Json:
    """The body as JSON if it is complete and parsing loses nothing, and otherwise as text. Raises NotText."""
    text = body_text(response)
    return exact_json(text) if response.is_json and not response.is_cut else text


def exact_json(text: str) -> Json:
    """The text as JSON if parsing loses nothing, and otherwise the text."""
    with suppress(ValueError, ArithmeticError, RecursionError):
        return storable(json.loads(text, object_pairs_hook=_object, parse_float=_number))
    return text


def body_text(response: Response) -> str:
    """Decode as a browser does: by the byte order mark, the Content-Type, a `<meta>` tag, or else a guess."""
    if not (response.is_json or response.media_type.startswith("text/")):
        found = decode(response.body, response.charset and codec_name(response.charset)).encoding  # may raise NotText
        if found.is_wide and found.is_guess:
            raise NotText("is a binary file, not text")  # no browser takes unmarked, unlabelled bytes for UTF-16
    # Outside a page or XML, a `<meta>` tag is only quoted, and says nothing about the encoding.
    if not (response.charset or response.is_web_page or response.media_type.endswith("xml")):
        with suppress(UnicodeDecodeError):
            return response.body.decode("utf-8-sig")
    is_plain_json = response.is_json and not response.charset
    content_type = "application/json; charset=utf-8" if is_plain_json else response.headers.get("content-type")
    return html_to_unicode(content_type, response.body)[1]


def _object(pairs: list[tuple[str, Json]]) -> JsonObject:
    found = dict(pairs)
    if any(found[key] is not value and found[key] != value for key, value in pairs):
        raise ValueError("A key has two values, and an object would keep only one of them.")
    return found


def _number(written: str) -> float | str:
    """A number that a float cannot hold, such as a long decimal amount, stays as it was written."""
    exact, number = Decimal(written), float(written)
    digits = min(len(exact.as_tuple().digits), _MOST_FLOAT_DIGITS)
    # Some servers write a float in its shortest form, and others to a fixed number of digits.
    return number if exact in (Decimal(repr(number)), Decimal(f"{number:.{digits}g}")) else written
