"""JSON Schema: validation in plain words, and what a schema says about a part of a value."""

import difflib
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from jsonschema import Draft7Validator, Draft202012Validator, FormatChecker
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from runs.engine.deadline import OutOfTime, check_time, time_limit
from runs.engine.matching import BadPattern, matches
from runs.engine.validator import Uncheckable, errors_in
from runs.engine.values import Json, JsonObject, dumps, place, shorten

CHECK_SECONDS = 3.0
_KEYWORDS = (
    *Draft202012Validator.VALIDATORS,
    *("then", "else", "minContains", "maxContains", "$schema", "$defs", "definitions", "$comment"),
    *("title", "description", "default", "examples"),
)
TYPE_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "null",
}


@dataclass(frozen=True)
class Breach:
    path: tuple[str | int, ...]
    keyword: str
    message: str


@contextmanager
def _within_time_limit() -> Iterator[None]:
    """Limit the time of one check. Raises Uncheckable, or OutOfTime if the caller's own limit has passed too."""
    try:
        with time_limit(CHECK_SECONDS):
            check_time()
            yield
    except OutOfTime:
        check_time()
        raise Uncheckable("it takes too long, so the schema or the value must be made simpler") from None


def _draft(schema: Json) -> Any:
    """The validator for the schema's draft. Many MCP servers declare draft 7, in which `items` differs."""
    declared = isinstance(schema, dict) and isinstance(schema.get("$schema"), str)
    return Draft7Validator if declared and "/draft-07/" in schema["$schema"] else Draft202012Validator


def _has_nan(value: Json) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(map(_has_nan, items)) or (isinstance(value, float) and math.isnan(value))


def _formats(any_dialect: bool) -> FormatChecker:
    """A format checker for patterns alone, since no other format decides whether a schema works."""

    def is_readable(pattern: Json) -> bool:
        if isinstance(pattern, str):
            matches(pattern, "", any_dialect=any_dialect)  # raises BadPattern
        return True

    formats = FormatChecker(formats=())
    formats.checks("regex")(is_readable)
    return formats


def schema_fault(schema: Json, *, any_dialect: bool = False) -> str | None:
    """What is wrong with a schema, if anything. `any_dialect` also accepts Python's and Go's patterns."""
    draft = _draft(schema)
    try:
        if _has_nan(schema):  # as a bound, it would let every number pass
            return "holds NaN, which is not a number"
        with _within_time_limit():
            error = next(errors_in(schema, draft.META_SCHEMA, draft, _formats(any_dialect)), None)
    except BadPattern as reason:
        return f"cannot be used: {reason}"
    except (Uncheckable, RecursionError, OverflowError) as reason:
        return f"cannot be checked: {reason}"
    if error is None:
        return None
    where = f" at `{shorten(place(tuple(error.path)))}`" if error.path else ""
    return f"is not a valid JSON Schema{where}: {shorten(error.message, 120)}"


def unknown_keyword(schema: JsonObject) -> str | None:
    """Describe the first unknown keyword. JSON Schema ignores those, so a misspelt one would allow everything."""
    parts: list[Json] = [schema]
    for part in parts:
        if isinstance(part, dict):
            if unknown := [name for name in part if name not in _KEYWORDS]:
                return f"has the unknown keyword `{shorten(unknown[0])}`{hint(unknown[0], _KEYWORDS)}"
            parts += DRAFT202012.subresources_of(part)
    return None


def breaches(schema: JsonObject, value: Json) -> list[Breach]:
    """How the value breaks the schema. A check that cannot finish counts as a breach, so no rule is skipped."""
    try:
        with _within_time_limit():
            errors = errors_in(value, schema, _draft(schema))
            return list(dict.fromkeys(breach for error in errors for breach in _explain(error) if check_time()))
    except (Unresolvable, RecursionError):
        return [Breach((), "$ref", "cannot be checked: the schema has a `$ref` that leads nowhere")]
    except (Uncheckable, BadPattern) as reason:
        # Each field is named, so that none is taken for valid.
        fields = [(name,) for name in schema.get("properties", ()) if isinstance(value, dict) and name in value]
        return [Breach(path, "", f"cannot be checked: {reason}") for path in fields or [()]]


def _explain(error: Any) -> Iterator[Breach]:
    path, keyword, wanted = tuple(error.absolute_path), str(error.validator), error.validator_value
    if keyword == "required":
        for name in wanted:
            if name not in error.instance:
                yield Breach((*path, name), keyword, "is required")
    elif keyword in ("additionalProperties", "unevaluatedProperties"):
        suggestion = hint(path[-1], error.schema.get("properties", {}))
        yield Breach(path, "additionalProperties", error.message + suggestion)
    else:
        yield Breach(path, keyword, _wording(keyword, wanted) or shorten(error.message, 160))


def _wording(keyword: str, wanted: Json) -> str | None:
    match keyword:
        case "type":
            return f"must be {type_words([wanted] if isinstance(wanted, str) else wanted)}"
        case "enum":
            return f"must be one of {shorten(', '.join(map(dumps, wanted)), 500)}"
        case "pattern":
            return f"must match the pattern `{shorten(wanted, 500)}`"
        case "minimum":
            return f"must be at least {wanted}"
        case "maximum":
            return f"must be at most {wanted}"
        case "minLength" if wanted == 1:
            return "must not be empty"
        case "maxLength":
            return f"must be at most {wanted} characters long"
    return None


def demands(schema: JsonObject) -> list[str]:
    """What a schema asks of an object's fields, as far as there are words for it."""
    said = [f"`{name}` is required" for name in schema.get("required", ())]
    for name, field in schema.get("properties", {}).items():
        wordings = (_wording(*keyword) for keyword in field.items()) if isinstance(field, dict) else ()
        said += [f"`{name}` {wording}" for wording in wordings if wording]
    return said


def type_words(types: Iterable[str]) -> str:
    return " or ".join(TYPE_WORDS.get(name, name) for name in sorted(types))


def hint(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name[:100], list(known), n=1)
    return f" (did you mean `{close[0]}`?)" if close else ""


def follow(schema: Json, root: JsonObject) -> JsonObject:
    """The schema behind a local `$ref`. Anything unclear is the empty schema, which allows all."""
    for _ in range(16):
        if not isinstance(schema, dict):
            break
        target = schema.get("$ref")
        if not isinstance(target, str):
            return schema
        schema = root if target.startswith("#") else None
        for name in target.split("/")[1:]:
            schema = schema.get(name) if isinstance(schema, dict) else None
    return {}


def types_of(schema: JsonObject) -> frozenset[str]:
    """The JSON types that a schema allows; empty where it does not say."""
    declared = schema.get("type")
    if isinstance(declared, str | list):
        return frozenset([declared] if isinstance(declared, str) else map(str, declared))
    choices = schema.get("anyOf") or schema.get("oneOf")
    each = [types_of(c) if isinstance(c, dict) else frozenset() for c in choices or ()]
    return frozenset().union(*each) if all(each) else frozenset()


def schema_at(root: JsonObject, path: Iterable[str | int]) -> JsonObject:
    """The schema of the part at `path`. Raises LookupError, with the reason, if there is no such part."""
    schema = follow(root, root)
    for part in path:
        types = types_of(schema)
        if types and ("array" if isinstance(part, int) else "object") not in types:
            missing = f"item {part}" if isinstance(part, int) else f"field `{part}`"
            raise LookupError(f"is {type_words(types)} there, which has no {missing}")
        fields = schema.get("properties")
        if isinstance(part, int):
            schema = follow(schema.get("items"), root)
        elif fields and part in fields:
            schema = follow(fields[part], root)
        elif fields and not schema.get("additionalProperties"):
            raise LookupError(f"has no field `{part}`; it has {', '.join(f'`{f}`' for f in fields)}")
        else:
            schema = follow(schema.get("additionalProperties"), root)
    return schema
