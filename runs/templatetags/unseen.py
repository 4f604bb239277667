"""Text as HTML, with nothing in it hidden from the reader."""

import regex
from django.utils.html import escape
from django.utils.safestring import SafeString

from runs.engine.values import Json, as_text

# What would change a text's meaning without being seen: controls, direction marks, odd spaces, fillers.
_UNSEEN = regex.compile(r"\r(?!\n)|(?![\t\n\r ])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}]")


def visible(value: Json) -> SafeString:
    marked = _UNSEEN.sub(lambda m: f'<span class="unseen">U+{ord(m[0]):04X}</span>', escape(as_text(value, indent=2)))
    return SafeString(marked)


def spelled(text: str) -> str:
    """The text with its invisible characters spelt out, for places that take no markup, such as a title."""
    return _UNSEEN.sub(lambda m: f"[U+{ord(m[0]):04X}]", text)


def has_unseen(text: str) -> bool:
    return bool(_UNSEEN.search(text))
