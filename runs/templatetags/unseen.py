"""Text as HTML, with nothing in it hidden from the reader."""

import regex
from django.utils.html import escape
from django.utils.safestring import SafeString

from runs.engine.values import Json, as_text

# What would change a text's meaning without being seen: controls, direction marks, odd spaces, fillers.
_UNSEEN = regex.compile(r"\r(?!\n)|(?![\t\n\r ])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}]")
_OF_PROSE = regex.compile(r"[\p{Zs}\xad\u200c\u200d\ufe0e\ufe0f]")


def visible(value: Json) -> SafeString:
    return SafeString(_UNSEEN.sub(_mark, escape(as_text(value, indent=2))))


def marked_in_prose(html: str) -> SafeString:
    """HTML that is already safe, with marks for all but what only shapes letters, emoji and gaps."""
    return SafeString(_UNSEEN.sub(lambda found: found[0] if _OF_PROSE.match(found[0]) else _mark(found), html))


def _mark(found: regex.Match[str]) -> str:
    return f'<span class="unseen">U+{ord(found[0]):04X}</span>'


def spelled(text: str) -> str:
    """The text with its invisible characters spelt out, for places that take no markup, such as a title."""
    return _UNSEEN.sub(lambda m: f"[U+{ord(m[0]):04X}]", text)


def has_unseen(text: str) -> bool:
    return bool(_UNSEEN.search(text))
