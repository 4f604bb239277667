import json

import pytest

from tests.support.helpers import plan, step

COLOUR = {"enum": ["red", "green"], "type": "string"}
FIELDS = {
    "anything": {},
    "level": {"enum": [1, 2]},
    "word": {"enum": ["1", "2"]},
    "colour": {"anyOf": [{"$ref": "#/$defs/Colour"}, {"type": "null"}], "default": None},
    "point": {"anyOf": [{"$ref": "#/$defs/Point"}, {"type": "null"}]},
    "origin": {"allOf": [{"$ref": "#/$defs/Point"}], "description": "Where it starts"},
    "label": {"anyOf": [{"type": "string"}, {"type": "null"}]},
}
SCHEMA = {
    "$ref": "#/$defs/All",
    "$defs": {"All": {"properties": FIELDS}, "Colour": COLOUR, "Point": {"type": "object"}},
}


def saved(member, run, typed):
    member.pages.post(f"/runs/{run}/steps/1", {"version": 1} | {f"arg.{name}": text for name, text in typed.items()})
    return member.run(run)["steps"][0]["args"]


@pytest.mark.parametrize(
    ("before", "typed", "value"),
    [({}, '{"text": "Hi"}', {"text": "Hi"}), ({"json": "${steps.2}"}, '["${steps.2}"]', ["${steps.2}"])],
)
def test_a_body_that_is_typed_as_json_is_saved_as_json(operator, before, typed, value):
    run = operator.submit(plan(step(1, "http_request", method="POST", url="https://a.example", **before)))
    assert saved(operator, run, {"json": typed})["json"] == value


def test_generated_schema_gets_its_fields_choices_and_types(operator, home):
    home.policy.write_text('[tools]\nallow = ["*"]\nexternal = "tools.json"')
    (home.data / "tools.json").write_text(json.dumps([{"name": "draw", "parameters": SCHEMA}]))
    run = operator.call("POST", "/runs", {"task": "Draw", "plan": plan(step(1, "draw")), "execute": False})["id"]
    form = operator.pages.get(f"/runs/{run}/steps/1").text
    assert ['<option value="green"' in form, "Where it starts" in form, "does not take" in form] == [True, True, False]
    typed = {"anything": "[1]", "level": "2", "word": "2", "point": '{"x": 1}', "origin": "{}", "label": "7"}
    values = {"anything": [1], "level": 2, "word": "2", "point": {"x": 1}, "origin": {}, "label": "7"}
    assert saved(operator, run, typed) == values
