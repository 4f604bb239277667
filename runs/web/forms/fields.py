"""A step's arguments as form fields, built from its tool's schema."""

from dataclasses import dataclass

from runs.engine.plans.references import Reference, split
from runs.engine.schemas import follow, type_words, types_of
from runs.engine.text import unix_lines
from runs.engine.toolkit.tool import Tool
from runs.engine.values import Json, JsonObject, as_text, dumps

# Servers do not say which texts may have several lines, and a one-line field drops the line breaks of what is pasted.
_LONG_TEXTS = ("body", "comment", "content", "message", "sql", "text")
_NOT_TAKEN = "The tool does not take this. Empty it to remove it."


@dataclass(frozen=True)
class Field:
    name: str
    kind: str  # its type, in words
    text: str
    is_json: bool  # otherwise the text is the value as it stands
    takes_null: bool  # so that `null` typed in it means null, even where it otherwise holds text
    required: bool
    multiline: bool
    choices: tuple[str, ...]
    help: str
    default: str
    is_lines: bool = False  # it holds a list of texts, one on each line

    @property
    def rows(self) -> int:
        return min(max(self.text.count("\n") + 1, len(self.text) // 90 + 1, 3), 16)


def as_browser_sends(text: str) -> str:
    return unix_lines(text).replace("\0", "\ufffd")


def fields_of(tool: Tool | None, args: JsonObject) -> list[Field]:
    """A field for each argument that the tool takes, and for any other that the step has."""
    root = tool.input_schema if tool else {}
    whole = _flat(root, root)
    schemas, required = _arguments(whole, root)
    other = {"type": "string", "description": _NOT_TAKEN if whole.get("additionalProperties") is False else ""}
    return [_field(name, _flat(schemas.get(name, other), root), name in required, args) for name in schemas | args]


def _arguments(schema: JsonObject, root: JsonObject, depth: int = 2) -> tuple[JsonObject, set[str]]:
    """Each argument's schema, and the names of the required ones. A tool may take its arguments in several forms."""
    schemas, required = dict(schema.get("properties", {})), set(schema.get("required", ()))
    for keyword in ("allOf", "anyOf", "oneOf") if depth else ():
        forms = [_arguments(_flat(form, root), root, depth - 1) for form in schema.get(keyword, ())]
        for name in dict.fromkeys(name for fields, _ in forms for name in fields):
            choices = [fields[name] for fields, _ in forms if name in fields]
            schemas.setdefault(name, choices[0] if choices.count(choices[0]) == len(choices) else {"anyOf": choices})
        if demanded := [names for _, names in forms]:
            required |= set.union(*demanded) if keyword == "allOf" else set.intersection(*demanded)
    return schemas, required


def _flat(schema: Json, root: JsonObject, depth: int = 3) -> JsonObject:
    """The schema without the wrappers that generators add: `$ref`, an `allOf` of one, or an `anyOf` with null."""
    if not isinstance(schema, dict):
        return {}
    flat: JsonObject = follow(schema, root) | schema
    choices = flat.get("allOf") or flat.get("anyOf") or flat.get("oneOf") or ()
    real = [choice for choice in choices if choice != {"type": "null"}]
    return _flat(real[0], root, depth - 1) | flat if len(real) == 1 and depth else flat


def _field(name: str, schema: JsonObject, required: bool, args: JsonObject) -> Field:
    types = types_of(schema)
    # An argument that has no type may be anything, so what is typed for it is read as JSON.
    is_text = types <= {"string", "null"} if types else all(isinstance(o, str) for o in schema.get("enum", [None]))
    is_json = not (is_text and isinstance(args.get(name, ""), str))
    text = _as_field_text(args[name], is_json) if name in args else ""
    options = schema.get("enum") or ([True, False] if types == {"boolean"} else [])
    forms = (schema, *schema.get("anyOf", ()), *schema.get("oneOf", ()))
    takes_null = None in options or any(isinstance(form, dict) and "null" in types_of(form) for form in forms)
    null = ["null"] if takes_null else []
    choices = ["", *(_as_field_text(option, is_json) for option in options), *null, text] if options else []
    # Where null is the default, leaving the field empty does the same.
    about_null = (
        " Type null for no value." if takes_null and not options and schema.get("default", "") is not None else ""
    )
    is_long_text = "contentMediaType" in schema or (is_text and name in _LONG_TEXTS)
    may_be_long = is_long_text or bool(types & {"object", "array"}) or not (types or options)
    return Field(
        name=name,
        kind=type_words(types - {"null"}),
        text=text,
        is_json=is_json,
        takes_null=takes_null,
        required=required,
        multiline=may_be_long or "\n" in text or len(text) > 120,
        choices=tuple(dict.fromkeys(choices)) if "\n" not in text else (),
        help=(str(schema.get("description", "")) + about_null).strip(),
        default="" if schema.get("default") is None else as_text(schema["default"]),
    )


def _as_field_text(value: Json, is_json: bool) -> str:
    if isinstance(value, str) and is_json and not any(isinstance(piece, Reference) for piece in split(value)):
        return dumps(value)
    return as_browser_sends(as_text(value, indent=2))
