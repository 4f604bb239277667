"""Finding one leaked value in content, and masking it."""

import json
import re
from contextlib import suppress
from urllib.parse import quote, quote_plus

from runs.audit.redaction import ANYTHING, MARK, SHAPES, own_words
from runs.engine.text import NotText, decode
from runs.engine.values import Json, dumps
from runs.errors import Refusal

SHORTEST_VALUE = 8
_LONGEST_QUOTE = 200  # messages cut a value short, and mark that with an ellipsis
_STEP_NUMBERS = ("id", "step", "steps", "depends_on", "result", "read_by")


def _escaped(text: str) -> set[str]:
    both = {dumps(text)[1:-1], json.dumps(text)[1:-1]}
    return both | {each.replace("/", r"\/") for each in both}


class Leak:
    """One value, in the spellings that it can have been stored in."""

    def __init__(self, value: str) -> None:
        if len(value) < SHORTEST_VALUE:
            raise Refusal(
                "too_short", f"The value needs {SHORTEST_VALUE} characters or more, or other text would go too."
            )
        if value in own_words():
            raise Refusal("own_word", "agentui uses that text itself, in every record, so it cannot be removed.")
        # Diffs and search results hold a text line by line.
        lines = {line for line in map(str.strip, value.split("\n")) if len(line) >= SHORTEST_VALUE}
        whole = {value, *(line for line in lines if line not in own_words())}
        once = {spelling for text in whole for spelling in _escaped(text)}
        forms = whole | once | {spelling for text in once for spelling in _escaped(text)}
        forms |= {quote(value, safe=""), quote(value), quote_plus(value)}
        line = " ".join(value.split())
        forms |= {line, *(line[:end] + "…" for end in range(SHORTEST_VALUE, min(len(line), _LONGEST_QUOTE)))}
        self._pattern = re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True))))
        self._is_ascii = value.isascii()
        self._openings = {dumps(form[:SHORTEST_VALUE])[1:-1] for form in forms}

    def is_in(self, text: str) -> bool:
        return self._pattern.search(text) is not None

    def is_in_file(self, data: bytes) -> bool:
        """Whether the bytes hold the value as UTF-8, or in the encoding that the file is read in."""
        # Without its NULs, ASCII in UTF-16 or UTF-32 is found in a binary file too.
        if self.is_in(data.replace(b"\0", b"").decode(errors="replace")):
            return True
        with suppress(NotText):
            return not self._is_ascii and self.is_in(decode(data).raw)
        return False

    def may_be_in(self, body: str) -> bool:
        """A quick test on JSON text, which saves parsing nearly all content."""
        return any(opening in body for opening in self._openings)

    def masked(self, name: str, value: Json) -> Json:
        return self._mask(value, _STEP_NUMBERS if name in SHAPES else ())

    def _mask(self, value: Json, numbering: tuple[str, ...], key: str = "") -> Json:
        match value:
            case str():
                return self._pattern.sub(MARK, value)
            case dict():
                # Below these keys, the names are chosen by users and tools, so none marks a step's number.
                inner = () if key in ("args", *ANYTHING) else numbering
                return {self._mask(name, ()): self._mask(item, inner, name) for name, item in value.items()}
            case list():
                return [self._mask(item, numbering, key) for item in value]
            case int() if key not in numbering and self.is_in(str(value)):
                return MARK
            case _:
                return value
