import hashlib
import json

import pytest

from runs.engine.plans.reader import read_plan
from runs.engine.plans.unreadable import PlanTooLarge, Unreadable
from tests.engine.helpers import read, step, write

STEP = '{"id": 1, "tool": "read_file", "args": {"path": "café.md"}}'
JSON = f'{{"steps": [{STEP}]}}'
YAML = "steps:\n  - id: 1\n    tool: read_file\n    args:\n      path: café.md\n"
FORMS = {
    "yaml": YAML,
    "yaml with markers": f"---\n{YAML}...\n",
    "yaml with json in a comment": f'# such as {{"path": "x"}}\n{YAML}',
    "yaml pasted with an indent": "# plan\n" + "".join(f"    {line}\n" for line in YAML.splitlines()),
    "yaml with a json step": f"steps:\n  - {STEP}\n",
    "yaml list of json steps": f"- {STEP}\n",
    "yaml in prose": f"Here it is:\n\n{YAML}\nShall I go on?",
    "yaml before bullets": f"{YAML}\nWhat it does:\n- reads a file",
    "yaml with an anchor used twice": YAML.replace("id: 1", "id: &a 1").replace("tool:", "tool: &a"),
    "flow yaml": "{steps: [{id: 1, tool: read_file, args: {path: café.md}}]}",
    "flow yaml list": "[{id: 1, tool: read_file, args: {path: café.md}}]",
    "single quotes": JSON.replace('"', "'"),
    "bare list": f"[{STEP}]",
    "fence": f"Sure.\n```json\n{JSON}\n```\nDone.",
    "tilde fence": f"~~~yaml\n{YAML}~~~",
    "unclosed fence": f"```json\n{JSON}",
    "fence on one line": f"```json {JSON}```",
    "fence after bullets": f"Plan:\n- id: the first\n\n```json\n{JSON}\n```",
    "fence that holds something else": f"Run\n```sh\nls\n```\nwith {JSON}",
    "prose": f"The plan [draft] is {JSON}, as asked.",
    "bullets after json": f"Here:\n{JSON}\n- Note: it only reads",
    "bullets before json": f"I will:\n- read it\n{JSON}",
    "indented bullets before json": f"  - I will read it\n{JSON}",
    "unindented json in prose": "Here:\n" + json.dumps(json.loads(JSON), indent=0),
    "the same plan twice": f"{JSON}\nAgain:\n{JSON}",
    "id as digits": JSON.replace("1", '"1"'),
    "id with a point": JSON.replace("1", "1.0"),
    "no id": JSON.replace('"id": 1,', ""),
    "nulls": JSON.replace('"id": 1', '"id": 1, "expect": null, "depends_on": null, "description": null'),
    "args_json": [{"tool": "read_file", "args_json": '{"path": "café.md"}'}],
    "path alone": [{"path": "café.md"}],
    "crlf": YAML.replace("\n", "\r\n"),
    **{encoding: JSON.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_plan(form):
    assert read_plan(FORMS[form]).data() == {"steps": [read(1, "café.md") | {"description": ""}]}


def test_purpose_is_the_description():
    assert read_plan([{"purpose": "Look", "path": "a"}]).steps[0].description == "Look"


@pytest.mark.parametrize("text", ['["Find %s", "Sum up"]', "- Find %s\n- Sum up", "So:\n\n- Find %s\n- Sum up"])
def test_sentences_become_a_chain_of_agent_steps(text):
    steps = [(s.id, s.tool, s.args, s.depends_on) for s in read_plan(text % "${steps.1}").steps]
    notes = {"notes": "So:"} if text.startswith("So:") else {}
    assert steps == [
        (1, "agent", {"goal": "Find $${steps.1}"} | notes, ()),
        (2, "agent", {"goal": "Sum up"} | notes, (1,)),
    ]


def test_json_inside_a_sentence_is_not_the_plan():
    assert [s.description for s in read_plan('- Find ["a"]\n- Sum up').steps] == ['Find ["a"]', "Sum up"]


def test_fence_inside_yaml_text_stays_text():
    text = 'steps:\n- args:\n   content: |\n    ```\n    {"steps": []}\n    ```\n'
    assert read_plan(text).steps[0].args == {"content": '```\n{"steps": []}\n```\n'}


def test_flow_yaml_keeps_the_fields_around_json_steps():
    assert read_plan(f"{{steps: [{STEP}], result: 1}}").result == 1


def test_yaml_keeps_as_text_what_json_would_not_call_a_number():
    args = read_plan("- args: {a: 007, b: no, c: 09:30, d: 2024-01-02, e: '1', f: 1.5, g: true, h: ~}").steps[0].args
    assert args == {"a": "007", "b": "no", "c": "09:30", "d": "2024-01-02", "e": "1", "f": 1.5, "g": True, "h": None}


def test_yaml_anchors_and_merges_are_expanded():
    assert read_plan("- args: &a {x: 1, y: 2}\n- args: {<<: *a, y: 3}").steps[1].args == {"x": 1, "y": 3}


def test_order_means_nothing_and_a_reference_implies_its_dependency():
    spelt_out = read_plan([read(1), write(2, content="${steps.1}", after=[1, 1])])
    assert read_plan([write(2, content="${steps.1}"), read(1)]).hash == spelt_out.hash


def test_hash_is_the_sha256_of_the_canonical_form():
    canonical = '{"steps":[{"args":{"seconds":1},"depends_on":[],"description":"","id":1,"tool":"wait"}]}'
    assert read_plan([step(1, "wait", seconds=1.0)]).hash == hashlib.sha256(canonical.encode()).hexdigest()


def test_changed_copy_gets_its_own_hash():
    plan = read_plan([read(1)])
    assert plan.hash != plan.model_copy(update={"result": 1}).hash == read_plan({"steps": [read(1)], "result": 1}).hash


@pytest.mark.parametrize("text", ["[]", "{}", '{"steps": []}', "steps: []", "steps:"])
def test_no_steps_is_readable(text):
    assert read_plan(text).steps == ()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (" \n", "is empty"),
        ("I cannot help with that.", "No plan was found"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary"),
        (f'{{"steps": [{STEP}', "cut off at line 1"),
        (f"Here: {{steps: [{STEP}]", "line 1"),
        (f"{{steps: [{STEP}]", "line 1"),
        (f'Here:\n```json\n{{"steps": [\n{STEP},]}}\n```', "comma too many before line 4"),
        (f"{JSON}]", "brackets do not match"),
        ("{“steps”: []}", "curly quotes"),
        ('{"steps": [], "steps": []}', "`steps` appears twice"),
        ("steps:\n- id: 1\n  id: 2", "`id` appears twice, at line 3"),
        ("steps:\n\t- id: 1", "line 2"),
        ("steps:\n- id:\xa01\n  tool: wait", "Line 2 has a no-break"),
        ('{"steps":\xa0[]}', "Line 1 has a no-break"),
        ("steps: !!python/object:os.system x", "tag .* at line 1"),
        ("steps:\n-\n%YAML 1.3\n---\na", "YAML cannot be read"),
        ("steps: []\n---\nsteps: []", "2 documents"),
        ("- id: 1\n\nAnd then\n- id: 2", "line 3 interrupts"),
        (f'{JSON} or {{"steps": []}}', "2 different plans"),
        ('["Read it"] or ["Delete it"]', "2 different plans"),
        ({"steps": "read it"}, "`steps` must be a list"),
        ([read(1), "Sum up"], r"`steps\[1\]` must be an object"),
        ([{"id": "one"}], r"`steps\[0\].id` must be a step's id"),
        ([{"id": True}], r"`steps\[0\].id` must be a step's id"),
        ([{"id": 2}, {}], "has no id, and 2 is taken"),
        ([{"purpose": "a", "description": "b"}], "both `description` and `purpose`"),
        ([{"args_json": '{"a":'}], r"steps\[0\].args_json.*cut off"),
        ([{"args_json": '{"a": NaN}'}], r"steps\[0\].args.a"),
        ([{"args": {"a": 2**53}}], r"steps\[0\].args.a.*in quotes"),
        ('[{"args": {"a": 1e999}}]', r"steps\[0\].args.a"),
        ('[{"args": {"a": "\\ud800"}}]', r"steps\[0\].args.a.*surrogate"),
    ],
)
def test_unreadable_plan_gets_its_cause_and_place(source, cause):
    with pytest.raises(Unreadable, match=cause):
        read_plan(source)


def test_message_about_broken_unicode_can_be_stored():
    with pytest.raises(Unreadable) as caught:
        read_plan('{"\\ud800": 1, "\\ud800": 2}')
    assert b"appears twice" in str(caught.value).encode()


def nested(levels):
    """The plan, its steps, a step and its arguments are the first four levels."""
    return '{"steps": [{"args": {"a": ' + "[" * (levels - 4) + "]" * (levels - 4) + "}}]}"


def test_plans_at_the_limits_are_read():
    assert len(read_plan([{}] * 1_000).steps) == 1_000
    assert len(read_plan(nested(32)).steps) == 1
    assert len(read_plan([write(1, content="x" * 999_000)]).steps) == 1


ALIASES = "steps: []\na0: &a0 " + "x" * 5_000 + "".join(f"\na{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(20))
PAST_A_LIMIT = {
    "steps": ([{}] * 1_001, "1,001 steps"),
    "depth": (nested(33), "32 levels"),
    "great depth": (nested(100_000), "32 levels"),
    "text": (" " * 1_000_001 + "[]", "1 MB"),
    "data": ([write(1, content="é" * 500_000)], "1 MB"),
    "aliases": (ALIASES, "aliases"),
    "alias of itself": ("steps: &a [*a]", "32 levels"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_plans_past_a_limit_are_too_large(name):
    source, cause = PAST_A_LIMIT[name]
    with pytest.raises(PlanTooLarge, match=cause):
        read_plan(source)
