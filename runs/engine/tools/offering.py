"""A tool as it is offered to a model. The Messages API takes fewer schemas than MCP allows."""

import re
from collections.abc import Iterator

from jsonschema import Draft202012Validator

from runs.engine.schemas import follow
from runs.engine.toolkit.tool import Tool
from runs.engine.values import Json, JsonObject, dumps

_CHOICES = ("anyOf", "oneOf", "allOf")
_ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_META_SCHEMA = Draft202012Validator(Draft202012Validator.META_SCHEMA)
_DEEPEST_CHOICE = 4


def offered(name: str, tool: Tool) -> JsonObject:
    """The tool's definition for the API. A schema that the API would refuse goes in the description instead.

    Each call is still checked against the real schema.
    """
    schema = {key: value for key, value in tool.input_schema.items() if key != "$schema"}
    if _is_accepted(schema):
        return {"name": name, "description": tool.description, "input_schema": schema}
    fields = {key: _outline(follow(field, schema)) for key, field in _fields(schema, schema, _DEEPEST_CHOICE)}
    return {
        "name": name,
        "description": f"{tool.description}\n\nIts arguments must fit this JSON Schema: {dumps(tool.input_schema)}",
        "input_schema": {"type": "object", "properties": fields},
    }


def _is_accepted(schema: JsonObject) -> bool:
    return (
        schema.get("type") == "object"
        and not schema.keys() & {*_CHOICES, "$ref", "not", "enum"}
        and _META_SCHEMA.is_valid(schema)
        and all(map(_ARGUMENT_NAME.fullmatch, schema.get("properties", ())))
    )


def _fields(part: Json, root: JsonObject, depth: int) -> Iterator[tuple[str, Json]]:
    """The arguments of all the choices together."""
    schema = follow(part, root)
    for choice in (choice for keyword in _CHOICES for choice in schema.get(keyword, ())) if depth else ():
        yield from _fields(choice, root, depth - 1)
    yield from ((key, field) for key, field in schema.get("properties", {}).items() if _ARGUMENT_NAME.fullmatch(key))


def _outline(field: JsonObject) -> JsonObject:
    """Only the field's description, because even its type can differ from one choice to another."""
    return {"description": field["description"]} if isinstance(field.get("description"), str) else {}
