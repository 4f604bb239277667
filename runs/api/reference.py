"""The OpenAPI description as a page. Swagger UI and Redoc need inline styles, which the CSP refuses."""

import json
import shlex
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from ninja import NinjaAPI
from ninja.openapi.docs import DocsBase

from runs.api.description import ERRORS, TOKENS
from runs.engine.values import JsonObject

_PLACES = {"path": "in the path", "query": "in the query", "header": "a header"}


@dataclass(frozen=True)
class FieldRow:
    name: str
    type: SafeString
    notes: list[str]
    description: str


@dataclass(frozen=True)
class Operation:
    id: str
    method: str
    path: str
    summary: str
    description: str
    fields: list[FieldRow]
    answers: list[tuple[int, SafeString]]
    errors: list[int]
    example: str


@dataclass(frozen=True)
class Shape:
    name: str
    description: str
    fields: list[FieldRow]


class ReferencePage(DocsBase):
    def render_page(self, request: HttpRequest, api: NinjaAPI, **kwargs: Any) -> HttpResponse:
        document = api.get_openapi_schema(path_params=kwargs)
        reader = _Reader(document["components"]["schemas"], request.build_absolute_uri("/").rstrip("/"))
        groups = defaultdict(list)
        for path, calls in document["paths"].items():
            for method, call in calls.items():
                groups[call.get("tags", ["More"])[0]].append(reader.call(method.upper(), path, call))
        context = {
            "info": document["info"],
            "source": self.get_openapi_url(api, kwargs),
            "tokens": TOKENS,
            "errors": ERRORS,
            "problem": reader.type({"$ref": "Problem"}),
            "groups": dict(groups),
            "webhooks": [(hook["post"], reader.type(_body(hook["post"]))) for hook in document["webhooks"].values()],
        }
        return render(request, "api/reference.html", context | {"shapes": reader.shapes()})


def _body(call: JsonObject) -> JsonObject:
    schema: JsonObject = call.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
    return schema


def _name(schema: JsonObject) -> str:
    """The name of the component that the schema refers to, if any."""
    return str(schema.get("allOf", [schema])[0].get("$ref", "")).rpartition("/")[2]


class _Reader:
    def __init__(self, components: JsonObject, origin: str) -> None:
        self._components, self._origin = components, origin
        self._linked: list[str] = []

    def call(self, method: str, path: str, call: JsonObject) -> Operation:
        body = self._resolved(_body(call))
        parameters = [
            self._field(each["name"], each["schema"], _PLACES[each["in"]], is_required=each["required"])
            for each in call["parameters"]
        ]
        answers = {int(status): answer for status, answer in call["responses"].items()}
        return Operation(
            id=call["operationId"],
            method=method,
            path=path,
            summary=call["summary"],
            description=call.get("description", ""),
            fields=[*parameters, *self._inputs(body)],
            answers=[(status, self._answer(answer)) for status, answer in answers.items() if status < 400],
            errors=[status for status in answers if status in ERRORS],
            example=self._example(method, path, body),
        )

    def shapes(self) -> list[Shape]:
        """Every object that the page links to."""
        shapes = []
        for name in self._linked:  # grows as their fields link to more
            schema = self._components[name]
            fields = [FieldRow(n, self.type(f), [], f.get("description", "")) for n, f in schema["properties"].items()]
            shapes.append(Shape(name, schema.get("description", ""), fields))
        return sorted(shapes, key=lambda shape: shape.name)

    def type(self, schema: JsonObject) -> SafeString:
        name, resolved = _name(schema), self._resolved(schema)
        if name and "properties" in resolved:
            self._linked += [name] * (name not in self._linked)
            return format_html('<a href="#object-{0}">{0}</a>', name)
        if choices := resolved.get("enum"):
            return format_html_join(", ", "<code>{}</code>", ((choice,) for choice in choices))
        if options := resolved.get("anyOf"):
            return format_html_join(" or ", "{}", ((self.type(option),) for option in options))
        if resolved.get("type") == "array":
            return format_html("list of {}", self.type(resolved.get("items", {})))
        return format_html("{}", resolved.get("format") or resolved.get("type", "any JSON"))

    def _resolved(self, schema: JsonObject) -> JsonObject:
        resolved: JsonObject = self._components.get(_name(schema), schema)
        return resolved

    def _answer(self, answer: JsonObject) -> SafeString:
        content = answer.get("content", {})
        if "application/json" in content:
            return self.type(content["application/json"]["schema"])
        return format_html("{}", ", ".join(content) or answer["description"])

    def _inputs(self, body: JsonObject) -> list[FieldRow]:
        required = body.get("required", ())
        fields = sorted(body.get("properties", {}).items(), key=lambda item: item[0] not in required)
        return [self._field(name, field, "in the body", is_required=name in required) for name, field in fields]

    def _field(self, name: str, schema: JsonObject, place: str, *, is_required: bool) -> FieldRow:
        notes = [place, *["required"] * is_required]
        if schema.get("default") not in (None, ""):
            notes.append(f"default {json.dumps(schema['default'])}")
        return FieldRow(name, self.type(schema), notes, schema.get("description", ""))

    def _example(self, method: str, path: str, body: JsonObject) -> str:
        address = self._origin + "/".join("1" if part.startswith("{") else part for part in path.split("/"))
        lines = [f"curl {'' if method == 'GET' else f'-X {method} '}{address}", '-H "Authorization: Bearer $TOKEN"']
        if values := {name: f["examples"][0] for name, f in body.get("properties", {}).items() if "examples" in f}:
            lines.append(f"-d {shlex.quote(json.dumps(values))}")
        return " \\\n  ".join(lines)
