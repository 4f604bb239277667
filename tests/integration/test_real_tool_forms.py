"""The tools of GitHub's MCP server, from the step form to a server."""

import json
import sys
from html.parser import HTMLParser

import pytest

from runs.engine.mcp.listed_tools import ListedTool
from runs.engine.policy.file import parse_policy
from runs.web.forms.fields import fields_of
from tests.engine.helpers import data_set
from tests.support.helpers import ROOT, plan, step
from tests.support.servers import connect, disconnect

pytestmark = pytest.mark.slow


class Form(HTMLParser):
    """What a browser would send for a form that nobody has touched, and the choices that it offers."""

    def __init__(self, html):
        super().__init__()
        self.values, self.choices, self._name, self._is_text = {}, {}, None, False
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        if tag in ("select", "textarea"):
            self._name, self._is_text = attrs["name"], tag == "textarea"
        elif tag == "option":
            self.choices.setdefault(self._name, []).append(attrs["value"])
            if "selected" in attrs or self._name not in self.values:
                self.values[self._name] = attrs["value"]
        elif tag == "input" and (attrs.get("type") != "checkbox" or "checked" in attrs):
            self.values[attrs["name"]] = attrs.get("value") or ""

    def handle_data(self, data):
        if self._is_text:
            self.values[self._name], self._is_text = data.removeprefix("\n").replace("\n", "\r\n"), False


def example(schema):
    """A value that the schema allows, of a kind that a careless form would change."""
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return example(choices[-1])
    if "enum" in schema:
        return schema["enum"][-1]
    match schema.get("type"):
        case "object":
            return {name: example(field) for name, field in schema.get("properties", {}).items()}
        case "array":
            return [example(schema["items"])]
        case "number" | "integer":
            return schema.get("minimum", 0)
        case "boolean":
            return False
        case "null":
            return None
    return "007" if schema.get("type") == "string" else True


@pytest.fixture(scope="module", autouse=True)
def _no_server_stays():
    yield
    disconnect()


@pytest.fixture
def github(policy):
    file = data_set("github-mcp-tools/tools.json")
    policy("max_replans = 0", 'path_args = { "*" = [] }')
    connect(github={"command": sys.executable, "args": [str(ROOT / "tests/support/echo_server.py"), str(file)]})
    schemas = {tool["name"]: tool["inputSchema"] for tool in json.loads(file.read_bytes())["tools"]}
    assert len(schemas) == 117
    return schemas


@pytest.mark.parametrize("is_typed", [False, True], ids=["required arguments, saved unchanged", "all of them, typed"])
def test_every_tool_gets_a_form_and_its_server_exactly_the_approved_arguments(operator, github, is_typed):
    names = list(github)
    for batch in (names[start : start + 9] for start in range(0, len(names), 9)):
        full = {name: example(github[name]) for name in batch}
        required = {name: {key: full[name][key] for key in github[name].get("required", ())} for name in batch}
        steps = [step(n, f"github.{name}") | {"args": required[name]} for n, name in enumerate(batch, 1)]
        run = operator.submit(plan(*steps))
        for number, name in enumerate(batch, 1):
            form = Form(operator.pages.get(address := f"/runs/{run}/steps/{number}").text)
            assert {key[4:] for key in form.values if key.startswith("arg.")} == full[name].keys()
            typed = {f"arg.{key}": v if isinstance(v, str) else json.dumps(v) for key, v in full[name].items()}
            assert all(typed[key] in choices for key, choices in form.choices.items() if key in typed)
            version = {"version": operator.run(run)["version"]}
            saved = operator.pages.post(address, form.values | version | (typed if is_typed else {}))
            assert saved.status_code == 302, (name, saved.text)
        done, wanted = operator.approve(run), full if is_typed else required
        assert is_typed or done["version"] == 1
        # Compared as JSON, in which `false` is not `0`.
        received = [json.dumps(json.loads(each["output"]), sort_keys=True) for each in done["steps"]]
        assert received == [json.dumps([name, wanted[name]], sort_keys=True) for name in batch]


def test_a_tool_that_takes_its_arguments_in_several_forms_gets_a_field_for_each():
    def form(kind, more):
        return {"properties": {"id": {"type": kind}, more: {"type": "string"}}, "required": ["id", more]}

    entry = {"name": "find", "inputSchema": {"anyOf": [form("string", "a"), form("integer", "b")]}}
    fields = fields_of(ListedTool(entry, parse_policy().policy), {})
    said = [(field.name, field.kind, field.required) for field in fields]
    assert said == [("id", "a whole number or text", True), ("a", "text", False), ("b", "text", False)]


def test_a_text_that_usually_has_several_lines_gets_a_field_that_keeps_them():
    entry = {"name": "comment", "inputSchema": {"properties": {name: {"type": "string"} for name in ("body", "repo")}}}
    assert [field.multiline for field in fields_of(ListedTool(entry, parse_policy().policy), {})] == [True, False]
