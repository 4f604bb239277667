"""jsonschema's validators, made to stop at the deadline and to stay small, whatever the schema and the value."""

from collections.abc import Callable, Hashable, Iterator
from functools import cache, lru_cache
from itertools import islice
from types import SimpleNamespace
from typing import Any

import attrs
import regex
from jsonschema import ValidationError, _keywords, _utils, validators

from runs.engine.deadline import OutOfTime, check_time
from runs.engine.values import Json, JsonObject, shorten

_Errors = Iterator[ValidationError]
_Keyword = Callable[[Any, Json, Json, JsonObject], _Errors]

_PATTERN_SECONDS = 3.0
_LONGEST_PATTERN = 10_000
_MOST_REPEATS = 100_000
_MOST_UNEVALUATED = 1_000


class Uncheckable(Exception):
    """Not a ValidationError, which a `not` around it would turn into a pass."""


def repeats_too_much(pattern: str) -> bool:
    """The compiler unrolls counted repeats, so a few large ones fill the memory. Only counts on groups multiply."""
    size = longest = 1
    for group_end, digits in regex.findall(r"([)\s]?)\{0*(\d{1,9})", pattern):
        count = max(int(digits), 1)
        size, longest = (size * count, longest) if group_end else (size, max(longest, count))
    return size * longest > _MOST_REPEATS


@lru_cache(maxsize=8)
def _compiled(pattern: str) -> regex.Pattern[str]:
    if len(pattern) > _LONGEST_PATTERN or repeats_too_much(pattern):
        raise Uncheckable(f"the pattern `{shorten(pattern)}` is too long, or repeats too much")
    try:
        return regex.compile(pattern, cache_pattern=False)
    except regex.error as error:
        raise Uncheckable(f"the pattern `{shorten(pattern)}` cannot be used ({error})") from None


def _search(pattern: str, text: str) -> regex.Match[str] | None:
    try:
        return _compiled(pattern).search(text, timeout=min(check_time(), _PATTERN_SECONDS))
    except (TimeoutError, MemoryError):
        raise OutOfTime from None


# Four keywords match patterns with `re`, which nothing can interrupt, and jsonschema has no hook for it.
for _module in (_keywords, _utils):
    vars(_module)["re"] = SimpleNamespace(search=_search)


def _fits(validator: Any, choices: list[Json], value: Json) -> Iterator[Json]:
    """The library would keep every error of every choice, each with its own copy of the value."""
    return (each for each in choices if check_time() and next(validator.descend(value, each), None) is None)


def _any_of(validator: Any, choices: list[Json], value: Json, schema: JsonObject) -> _Errors:
    if not list(islice(_fits(validator, choices, value), 1)):
        yield ValidationError("has none of the forms that are allowed")


def _one_of(validator: Any, choices: list[Json], value: Json, schema: JsonObject) -> _Errors:
    if len(list(islice(_fits(validator, choices, value), 2))) != 1:
        yield ValidationError("must have exactly one of the forms that are allowed")


def _hashable(value: Json) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, _hashable(item)) for name, item in value.items())
    return tuple(map(_hashable, value)) if isinstance(value, list) else (isinstance(value, bool), value)


def _unique_items(validator: Any, wanted: bool, value: Json, schema: JsonObject) -> _Errors:
    """The library compares every pair."""
    if wanted and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield ValidationError("must not hold the same item twice")


def _for_few(name: str, keyword: _Keyword, kind: Any) -> _Keyword:
    """For a keyword that compares every pair without looking at the clock."""

    def limited(validator: Any, wanted: Json, value: Json, schema: JsonObject) -> _Errors:
        if isinstance(value, kind) and len(value) > _MOST_UNEVALUATED:
            raise Uncheckable(f"`{name}` takes at most {_MOST_UNEVALUATED:,} entries")
        return keyword(validator, wanted, value, schema)

    return limited


def _evolve(validator: Any, **changes: Any) -> Any:
    """Called for each part of a schema. The library's own would change to a plain validator at a `$schema`."""
    check_time()
    return attrs.evolve(validator, **changes)


@cache
def bounded(draft: Any) -> Any:
    """The draft's validator class. It raises OutOfTime or Uncheckable."""
    keywords: dict[str, _Keyword] = {"anyOf": _any_of, "oneOf": _one_of, "uniqueItems": _unique_items}
    for name, kind in (("unevaluatedItems", list), ("unevaluatedProperties", dict)):
        if name in draft.VALIDATORS:
            keywords[name] = _for_few(name, draft.VALIDATORS[name], kind)
    validator = validators.extend(draft, keywords)  # type: ignore[no-untyped-call]
    validator.evolve = _evolve
    return validator
