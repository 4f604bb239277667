"""A step's arguments as form fields, built from its tool's schema."""

from dataclasses import dataclass

from runs.engine.plans.references import Reference, split
from runs.engine.schemas import follow, types_of
from runs.engine.text import unix_lines
from runs.engine.toolkit.tool import Tool
from runs.engine.values import Json, JsonObject, as_text, dumps


@dataclass(frozen=True)
class Field:
    name: str
    text: str
    is_json: bool  # otherwise the text is the value as it stands
    required: bool
    multiline: bool
    choices: tuple[str, ...]
    help: str
    default: str

    @property
    def rows(self) -> int:
        return min(max(self.text.count("\n") + 1, len(self.text) // 90 + 1, 3), 16)


def as_browser_sends(text: str) -> str:
    return unix_lines(text).replace("\0", "\ufffd")


def fields_of(tool: Tool | None, args: JsonObject) -> list[Field]:
    """One for each argument that the tool takes, and for each that the step has besides."""
    root = tool.input_schema if tool else {}
    schemas = {name: follow(schema, root) for name, schema in root.get("properties", {}).items()}
    required = root.get("required", ())
    return [_field(name, schemas.get(name, {}), name in required, args) for name in schemas | args]


def _field(name: str, schema: JsonObject, required: bool, args: JsonObject) -> Field:
    types = types_of(schema)
    is_json = not isinstance(args.get(name, ""), str) or bool(types - {"string", "null"})
    text = _shown(args[name], is_json) if name in args else ""
    options = schema.get("enum") or ([True, False] if types == {"boolean"} else [])
    choices = ["", *(_shown(option, is_json) for option in options), text] if options else []
    return Field(
        name=name,
        text=text,
        is_json=is_json,
        required=required,
        multiline="contentMediaType" in schema or bool(types & {"object", "array"}) or "\n" in text or len(text) > 120,
        choices=tuple(dict.fromkeys(choices)) if "\n" not in text else (),
        help=str(schema.get("description", "")) if schema else "The tool does not take this. Empty it to remove it.",
        default=as_text(schema["default"]) if "default" in schema else "",
    )


def _shown(value: Json, is_json: bool) -> str:
    if isinstance(value, str) and is_json and not any(isinstance(piece, Reference) for piece in split(value)):
        return dumps(value)
    return as_browser_sends(as_text(value, indent=2))
