"""Steps that call the fast model."""

import json

import pytest

from runs.engine.tools.material import PART_BYTES
from tests.support.helpers import plan, step
from tests.support.inline import statuses
from tests.support.messages import say

pytestmark = pytest.mark.usefixtures("sound_record")
READ = step(1, "read_file", path="src/config.py")
SCHEMA = {"type": "object", "properties": {"port": {"type": "integer", "maximum": 9999}}, "required": ["port"]}


def prompts(claude):
    return [request["messages"][-1]["content"] for request in claude.requests]


def material(prompt):
    return [each["output"] for each in json.loads(prompt.split("\n")[1])]


def test_synthesize_gives_its_inputs_to_the_fast_model(operator, claude, home):
    claude.will(say("It is ", "here."))
    run = operator.execute(plan(READ, step(2, "synthesize", 1, instruction="Where is it?")))
    assert (run["result"], claude.requests[0]["model"]) == ("It is here.", home.fast_model)
    assert material(prompts(claude)[0]) == [run["steps"][0]["output"]]
    assert [each["usage"]["calls"] for each in run["steps"]] == [0, 1]


def test_synthesize_reads_large_material_in_parts(operator, claude, home):
    first, second = "a" * PART_BYTES, "b" * PART_BYTES
    (home.workspace / "long.txt").write_text(first + second + "c")
    claude.will("note", "note", "note", "the answer")
    run = operator.execute(plan(step(1, "read_file", path="long.txt"), step(2, "synthesize", 1)))
    *parts, last = map(material, prompts(claude))
    assert (sorted(parts), last) == ([[first], [second], ["c"]], ["note"] * 3)
    assert run["result"] == "the answer"


def test_json_that_breaks_the_schema_is_repaired_and_can_be_referred_to(operator, claude, probe):
    claude.will('{"port": 70000}', '```json\n{"port": 80}\n```')
    run = operator.execute(plan(step(1, "synthesize", schema=SCHEMA), probe.step(2, "hold", note=":${steps.1.port}")))
    assert (run["steps"][0]["output"], probe.calls) == ({"port": 80}, [":80"])
    assert "`port`" in prompts(claude)[1]


@pytest.mark.parametrize(
    ("args", "reply", "calls", "said"),
    [
        ({"schema": SCHEMA}, "eighty", 2, "does not fit"),
        ({}, say("It is", stop_reason="max_tokens"), 1, "cut off"),
        ({}, say(thinking="hm"), 1, "empty"),
    ],
)
@pytest.mark.usefixtures("no_replans")
def test_an_unusable_answer_fails_the_step(operator, claude, args, reply, calls, said):
    claude.will(reply, reply, reply)
    run = operator.execute(plan(step(1, "synthesize", **args)))
    assert (statuses(run), run["usage"]["calls"]) == (["failed", "failed"], calls)
    assert said in run["error"]


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ('{"reason": "It does.", "holds": true}', ""),
        ('{"reason": "No port.", "holds": false}', "No port."),
        ("true, I think", "could not be read"),
        (say(stop_reason="refusal"), "could not be judged"),
    ],
)
@pytest.mark.usefixtures("no_replans")
def test_the_model_judges_an_expectation(operator, claude, reply, error):
    claude.will(reply)
    run = operator.execute(plan(READ | {"expect": {"judge": "It names a port"}}))
    assert run["status"] == ("failed" if error else "succeeded")
    assert error in (run["error"] or "")
    assert json.loads(prompts(claude)[0]) == {"output": run["steps"][0]["output"], "claim": "It names a port"}
