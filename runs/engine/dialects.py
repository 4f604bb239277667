"""Converts other programs' JSON Schemas to one of the two drafts that agentui checks: 7 and 2020-12."""

import re
from collections.abc import Iterator
from copy import deepcopy

from runs.engine.values import Json, JsonObject

_DRAFT_7 = "http://json-schema.org/draft-07/schema#"
_OLD_DRAFT = re.compile(r"/draft-0[346]/")
_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_HOLD_DATA = ("const", "default", "enum", "examples")
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies")


def modernised(schema: JsonObject) -> JsonObject:
    """A copy that allows the same values. What is wrong in other ways is left for `schema_fault` to find."""
    schema = deepcopy(schema)
    parts = list(_parts(schema))
    for part in parts:
        _drop_nulls(part)
        _number_the_bounds(part)
    # Up to 2019, a list under `items` described a list's items one by one.
    if _OLD_DRAFT.search(str(schema.get("$schema"))) or any(isinstance(part.get("items"), list) for part in parts):
        schema["$schema"] = _DRAFT_7
    return schema


def _parts(schema: Json) -> Iterator[JsonObject]:
    """The schema, and each one inside it."""
    if isinstance(schema, list):
        for item in schema:
            yield from _parts(item)
    elif isinstance(schema, dict):
        yield schema
        for keyword, value in schema.items():
            if keyword in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
                yield from _parts(list(value.values()))
            elif keyword not in _HOLD_DATA:
                yield from _parts(value)


def _drop_nulls(part: JsonObject) -> None:
    """Go and Java write `"required": null` for a keyword that is not set."""
    for keyword in [name for name, value in part.items() if value is None and name not in ("const", "default")]:
        del part[keyword]


def _number_the_bounds(part: JsonObject) -> None:
    """In draft 4 and OpenAPI 3.0, `exclusiveMinimum` is true or false, and says how `minimum` is meant."""
    for exclusive, inclusive in _BOUNDS.items():
        if isinstance(part.get(exclusive), bool) and part.pop(exclusive) and inclusive in part:
            part[exclusive] = part.pop(inclusive)
