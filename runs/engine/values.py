"""JSON values from tools and models, made safe to store and to show."""

import json
import math
from collections.abc import Callable
from typing import Any, TypeAlias

from runs.engine.text import repair

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]

MAX_OUTPUT_BYTES = 1_000_000
MASK = "[secret]"
CUT_MARK = "\n[cut: the output was longer than 1 MB]"
_COMPACT = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def dumps(value: Json) -> str:
    return _COMPACT.encode(value)


def as_text(value: Json, indent: int | None = None) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent)


def storable(value: object, clean: Callable[[str], str] = repair) -> Json:
    """The nearest value that is valid JSON in valid Unicode."""
    match value:
        case None | bool() | int():
            return value
        case float():
            return value if math.isfinite(value) else json.dumps(value)
        case bytes():
            return clean(value.decode("utf-8", "replace"))
        case dict():
            return {clean(str(key)): storable(item, clean) for key, item in value.items()}
        case list() | tuple():
            return [storable(item, clean) for item in value]
        case _:
            return clean(str(value))


def bounded(value: Json) -> tuple[Json, bool]:
    """The value within the output limit, and whether it had to be cut."""
    data = as_text(value).encode()
    if len(data) <= MAX_OUTPUT_BYTES:
        return value, False
    return data[: MAX_OUTPUT_BYTES - len(CUT_MARK)].decode("utf-8", "ignore") + CUT_MARK, True


def shorten(text: str, limit: int = 60) -> str:
    line = " ".join(repair(text[: limit * 8]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def place(path: tuple[str | int, ...]) -> str:
    """A position in a document, as in `steps[2].args.path`."""
    return "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in path).removeprefix(".")
