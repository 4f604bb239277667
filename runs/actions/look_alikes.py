"""Whether a reader of the record could take one person's name for another's."""

import unicodedata
from functools import cache

import regex
from confusable_homoglyphs.confusables import is_confusable  # type: ignore[import-untyped]

_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")


def look_alike(one: str, other: str) -> bool:
    """Whether two names can be confused. They are compared in both cases, since `I` looks like `l` but `i` does not."""
    return _skeleton(one) == _skeleton(other) or _skeleton(one.casefold()) == _skeleton(other.casefold())


def _skeleton(name: str) -> str:
    """The same text for all names that Unicode lists as confusable (UTS #39)."""
    return "".join(map(_prototype, _INVISIBLE.sub("", unicodedata.normalize("NFKD", name))))


@cache
def _prototype(character: str) -> str:
    """The one character that stands for all that look like this one.

    The library lists one homoglyph for most characters, their prototype, and for a prototype all that look like it.
    """
    match _homoglyphs(character):
        case [other] if len(other) == 1 and _homoglyphs(other) == [character]:
            return min(character, other)
        case [other]:
            return other
    return character


def _homoglyphs(character: str) -> list[str]:
    # The library puts direction marks around letters that are written from right to left.
    return [_INVISIBLE.sub("", each["c"]) for found in is_confusable(character) or () for each in found["homoglyphs"]]
