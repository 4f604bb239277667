"""The line at which a TOML text gives a key. tomllib keeps no positions, so it is given shorter and shorter texts."""

import tomllib
from bisect import bisect_left
from contextlib import suppress

from runs.engine.deadline import check_time
from runs.engine.values import Json

Key = tuple[str | int, ...]


def line_of(key: Key, text: str) -> int:
    """For a key that is missing, it is the line of the table that lacks it. The text must be valid TOML."""
    lines, depth = text.split("\n"), _depth(key, tomllib.loads(text))
    return 1 + bisect_left(range(len(lines)), depth, key=lambda index: _depth(key, _read_through(index, lines)))


def _read_through(index: int, lines: list[str]) -> Json:
    """What the text has said by the end of that line, or by the end of the value that the line is a part of."""
    for end in range(index + 1, len(lines)):
        check_time()
        for closing in ("", "]"):  # Closing an open list gives each of its entries a line of its own.
            with suppress(tomllib.TOMLDecodeError):
                return tomllib.loads("\n".join([*lines[:end], closing]))
    return tomllib.loads("\n".join(lines))


def _depth(key: Key, document: Json) -> int:
    """How many of the key's parts lead somewhere in the document."""
    for depth, part in enumerate(key):
        try:
            document = document[part]
        except (LookupError, TypeError):
            return depth
    return len(key)
