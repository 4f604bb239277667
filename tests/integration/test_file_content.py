"""What a model is told about where its reply goes, and that it is given all of a long input."""

import json

import pytest

from runs.engine.tools.material import PART_BYTES
from tests.support.helpers import plan, step
from tests.support.inline import codes
from tests.support.messages import say

pytestmark = pytest.mark.usefixtures("sound_record", "no_replans")
READ = step(1, "read_file", path="src/config.py")
READ_LONG = step(1, "read_file", path="reports/long.csv")


def write(path, content="${steps.2}", **args):
    return step(3, "write_file", path=f"reports/{path}", content=content, **args)


def model_step(tool, **args):
    return step(2, tool, 1, **({"goal": "Do it"} if tool == "agent" else {}), **args)


def told(request):
    return f"{request['system']} {request['messages']}"


@pytest.fixture
def long_file(home):
    def put(size):
        (home.workspace / "reports").mkdir(exist_ok=True)
        (home.workspace / "reports/long.csv").write_text("a,b\n" * (size // 4) + "needle\n")

    return put


@pytest.mark.parametrize("tool", ["synthesize", "agent"])
def test_a_step_whose_output_is_a_files_content_is_told_so(operator, claude, home, tool):
    claude.will("RETRIES = 4\n")
    run = operator.execute(plan(READ, model_step(tool), write("config.py")))
    prompt = told(claude.requests[0])
    for words in (
        'the whole content of the file "reports/config.py"',
        "no code fence",
        "rest unchanged",
        "no Markdown",
    ):
        assert words in prompt
    assert ("in Markdown" in prompt, "Use at most" in prompt) == (False, False)
    assert claude.requests[0]["max_tokens"] > 20_000
    operator.decide(run["id"], 3, "confirm")
    assert (home.workspace / "reports/config.py").read_text() == "RETRIES = 4\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("writer", "words"),
    [
        (write("a.md"), "Write it in Markdown"),
        (write("a.py", mode="append"), "as a part of the file"),
        (write("a.py", "# Made by a model\n${steps.2}"), "as a part of the file"),
        (step(3, "edit_file", path="reports/long.csv", old="needle", new="${steps.2}"), "as a part of the file"),
        (step(3, "synthesize", instruction="${steps.2}"), "Use at most 400 words"),
    ],
)
def test_the_model_is_told_what_its_reply_is_for(operator, claude, long_file, writer, words):
    long_file(8)
    claude.will("One", "Two")
    operator.execute(plan(READ, model_step("synthesize"), writer))
    assert words in told(claude.requests[0])


def test_the_field_that_becomes_a_file_is_named(operator, claude):
    claude.will('{"code": "x = 1"}')
    schema = {"type": "object", "properties": {"code": {"type": "string"}}}
    operator.execute(plan(READ, model_step("synthesize", schema=schema), write("a.py", "${steps.2.code}")))
    assert "The field `code` of your reply is written" in told(claude.requests[0])


def test_a_length_that_the_plan_or_a_rule_asks_for_still_holds(operator, claude, policy):
    claude.will("One", "Two")
    operator.execute(plan(READ, model_step("synthesize", max_words=50), write("a.md")))
    rule = 'name = "short"\ntool = "synthesize"\neffect = "deny"\nrequire.properties.max_words.maximum = 500'
    policy(tools=f"[[rules]]\n{rule}")
    operator.execute(plan(READ, model_step("synthesize"), write("a.md")))
    assert "at most 50 words" in told(claude.requests[0])
    assert "at most 400 words" in told(claude.requests[1])


@pytest.mark.parametrize("tool", ["synthesize", "agent"])
def test_a_file_is_never_rewritten_from_notes_on_it(operator, claude, long_file, tool):
    long_file(PART_BYTES)
    run = operator.execute(plan(READ_LONG, model_step(tool), write("long.csv")))
    assert ("cannot rewrite `reports/long.csv`" in run["error"], claude.requests) == (True, [])


def test_a_file_is_not_replaced_by_quotations_from_it(operator, long_file):
    long_file(8)
    run = operator.submit(plan(READ_LONG, model_step("synthesize"), write("long.csv")))
    assert "needs_model" in codes(operator.run(run))


def finds_the_needle(request):
    has_needle = "needle" in json.dumps(request["messages"])
    if "output_config" in request and "format" in request["output_config"]:
        return say(json.dumps({"reason": "Looked.", "holds": has_needle}))
    return say("A needle" if has_needle else "Nothing")


def test_an_agent_learns_of_the_end_of_a_long_input(operator, claude, long_file):
    long_file(100_000)
    claude.otherwise = finds_the_needle
    assert operator.execute(plan(READ_LONG, model_step("agent")))["result"] == "A needle"


def test_an_expectation_is_judged_on_all_of_a_long_output(operator, claude, long_file):
    long_file(PART_BYTES + 100)
    claude.otherwise = finds_the_needle
    assert operator.execute(plan(READ_LONG | {"expect": {"judge": "It has something sharp"}}))["status"] == "succeeded"


def test_an_expectation_is_not_judged_on_a_cut_output(operator, claude, long_file):
    long_file(1_000_000)
    run = operator.execute(plan(READ_LONG | {"expect": {"judge": "It has nothing sharp"}}))
    assert "only the first 1 MB" in run["error"]


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["synthesize", "agent"])
def test_an_answer_that_rests_on_a_cut_output_says_so_or_fails(operator, claude, long_file, tool):
    long_file(1_000_000)
    claude.otherwise = finds_the_needle
    answer = operator.execute(plan(READ_LONG, model_step(tool)))["result"]
    assert (
        answer
        == "Nothing\n\n*Only the first 1 MB of the output of step 1 was kept, so this does not cover the rest.*\n"
    )
    assert "Only the first 1 MB" in operator.execute(plan(READ_LONG, model_step(tool), write("b.csv")))["error"]
