"""jsonschema's validators, made to stop at the deadline and to stay small, whatever the schema and the value."""

from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from functools import cache
from itertools import islice
from typing import Any

import attrs
from jsonschema import FormatChecker, ValidationError, validators
from referencing import Registry
from referencing.jsonschema import DRAFT202012

from runs.engine.deadline import check_time
from runs.engine.matching import matches
from runs.engine.values import Json, JsonObject

_Errors = Iterator[ValidationError]
_Keyword = Callable[[Any, Json, Json, JsonObject], _Errors]

_MOST_UNEVALUATED = 1_000
# The library does not tell a keyword which document its schema is a part of.
_ROOT: ContextVar[JsonObject] = ContextVar("root")


class Uncheckable(Exception):
    """A value cannot be checked. This is no ValidationError, because a `not` would turn that into a pass."""


def _pattern(validator: Any, pattern: str, value: Json, schema: JsonObject) -> _Errors:
    """Replaces the library's keyword, as do the next three. It uses `re`: another dialect, and not interruptible."""
    if isinstance(value, str) and not matches(pattern, value):
        yield ValidationError("does not match its pattern")


def _pattern_properties(validator: Any, patterns: JsonObject, value: Json, schema: JsonObject) -> _Errors:
    for name in value if isinstance(value, dict) else ():
        for pattern, wanted in patterns.items():
            if check_time() and matches(pattern, name):
                yield from validator.descend(value[name], wanted, path=name, schema_path=pattern)


def _additional_properties(validator: Any, wanted: Json, value: Json, schema: JsonObject) -> _Errors:
    if isinstance(value, dict):
        yield from _other_properties(validator, wanted, value, _named(value, schema))


def _unevaluated_properties(validator: Any, wanted: Json, value: Json, schema: JsonObject) -> _Errors:
    if isinstance(value, dict):
        rest = {keyword: part for keyword, part in schema.items() if keyword != "unevaluatedProperties"}
        yield from _other_properties(validator, wanted, value, _evaluated(validator, value, rest))


def _other_properties(validator: Any, wanted: Json, value: JsonObject, known: set[str]) -> _Errors:
    for name in value:
        if name in known:
            continue
        if wanted is False:
            yield ValidationError("is not a known argument", path=[name])
        else:
            yield from validator.descend(value[name], wanted, path=name)


def _named(value: JsonObject, schema: JsonObject) -> set[str]:
    """The properties that the schema itself names, in full or by a pattern."""
    names, patterns = schema.get("properties", {}), schema.get("patternProperties", {})
    return {name for name in value if name in names or any(check_time() and matches(p, name) for p in patterns)}


def _evaluated(validator: Any, value: JsonObject, schema: Json) -> set[str]:
    """The properties that the schema speaks of, itself or through those of its parts that apply to the value."""
    check_time()
    if not isinstance(schema, dict):
        return set()
    if "additionalProperties" in schema or "unevaluatedProperties" in schema:
        return set(value)
    parts = [*schema.get("allOf", []), *_fits(validator, [*schema.get("anyOf", []), *schema.get("oneOf", [])], value)]
    parts += [part for name, part in schema.get("dependentSchemas", {}).items() if name in value]
    if "if" in schema:
        holds = list(_fits(validator, [schema["if"]], value))
        parts += [*holds, schema.get("then" if holds else "else")]
    for keyword in schema.keys() & {"$ref", "$dynamicRef"}:
        resolver = Registry().resolver_with_root(DRAFT202012.create_resource(_ROOT.get()))
        parts.append(resolver.lookup(schema[keyword]).contents)
    return _named(value, schema).union(*(_evaluated(validator, value, part) for part in parts))


def _fits(validator: Any, choices: list[Json], value: Json) -> Iterator[Json]:
    """The choices that the value fits. The library would keep every error, each with a copy of the value."""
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
    """Check `uniqueItems` by hashing, where the library would compare every pair."""
    if wanted and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield ValidationError("must not hold the same item twice")


def _for_few_items(keyword: _Keyword) -> _Keyword:
    """Limit `unevaluatedItems` to short lists, because the library compares every pair and cannot be stopped."""

    def limited(validator: Any, wanted: Json, value: Json, schema: JsonObject) -> _Errors:
        if isinstance(value, list) and len(value) > _MOST_UNEVALUATED:
            raise Uncheckable(f"`unevaluatedItems` takes at most {_MOST_UNEVALUATED:,} entries")
        return keyword(validator, wanted, value, schema)

    return limited


def _evolve(validator: Any, **changes: Any) -> Any:
    """Check the time at each part of a schema, and do not switch validators at `$schema` as the library would."""
    check_time()
    return attrs.evolve(validator, **changes)


@cache
def _bounded(draft: Any) -> Any:
    keywords: dict[str, _Keyword] = {
        "anyOf": _any_of,
        "oneOf": _one_of,
        "uniqueItems": _unique_items,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
    }
    if "unevaluatedItems" in draft.VALIDATORS:
        keywords["unevaluatedItems"] = _for_few_items(draft.VALIDATORS["unevaluatedItems"])
        keywords["unevaluatedProperties"] = _unevaluated_properties
    validator = validators.extend(draft, keywords)  # type: ignore[no-untyped-call]
    validator.evolve = _evolve
    return validator


def errors_in(value: Json, schema: JsonObject, draft: Any, formats: FormatChecker | None = None) -> _Errors:
    """The ways in which the value breaks the schema. Raises OutOfTime, Uncheckable or BadPattern."""
    _ROOT.set(schema)
    # The empty registry keeps a `$ref` from being fetched.
    yield from _bounded(draft)(schema, registry=Registry(), format_checker=formats).iter_errors(value)
