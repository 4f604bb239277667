"""Plans that real models wrote. The labels come from an independent script."""

import json
import re
from collections import Counter

import pytest

from runs.engine.checks.plan import check_plan
from runs.engine.mcp.listed_tools import ListedTool
from runs.engine.plans.reader import read_plan
from runs.engine.plans.references import escape
from runs.engine.plans.unreadable import Unreadable
from runs.engine.policy.file import parse_policy
from runs.engine.toolkit.scope import Scope
from tests.engine.helpers import data_set

pytestmark = pytest.mark.slow
OPEN = parse_policy('max_steps = 1000\n[tools]\nallow = ["*"]\nread_only = ["*"]\n')
# A label, and the code and words of the finding that answers it.
ANSWERS = {
    "unknown_tool": ("unknown_tool", ""),
    "cycle": ("cycle", ""),
    "dangling_reference": ("bad_reference", "not in the plan"),
    "unknown_output_field": ("bad_reference", "has no field"),
    "duplicate_label": ("duplicate_id", ""),
    "missing_argument": ("invalid_argument", "is required"),
    "too_few_arguments": ("invalid_argument", "is required"),
    "unknown_argument": ("invalid_argument", "not a known argument"),
    "too_many_arguments": ("invalid_argument", "not a known argument"),
}


def rows(name):
    return [json.loads(line) for line in data_set(name).read_bytes().splitlines()]


def document(name):
    return json.loads(data_set(name).read_bytes())


def tool(name, arguments, required, outputs=()):
    takes = {"properties": {each: {} for each in arguments}, "required": required, "additionalProperties": False}
    gives = {"properties": {each: {} for each in outputs}}
    return ListedTool({"name": name, "inputSchema": takes, "outputSchema": gives}, OPEN.policy)


def converted(value, pattern, reference):
    if isinstance(value, dict):
        return {key: converted(item, pattern, reference) for key, item in value.items()}
    if isinstance(value, list):
        return [converted(item, pattern, reference) for item in value]
    return re.sub(pattern, reference, escape(value)) if isinstance(value, str) else value


def answers(report, label):
    code, words = ANSWERS[label]
    return [each for each in report.all if each.code == code and words in each.message]


def test_small_model_replies_are_checked_exactly_when_they_are_json(scope):
    outcomes = Counter()
    for row in rows("small-model-replies/replies.jsonl"):
        try:
            steps = json.loads(row["text"])["steps"]
        except ValueError:
            with pytest.raises(Unreadable, match=r"line \d+"):
                read_plan(row["text"])
            outcomes["unreadable"] += 1
            continue
        report = check_plan(read_plan(row["text"]), scope)
        assert bool(answers(report, "unknown_tool")) == any(s["tool"] not in scope.catalog for s in steps)
        outcomes["blocked" if report.blocked else "approvable"] += 1
    assert outcomes.keys() == {"unreadable", "blocked", "approvable"}


def nestful_plan(calls):
    """`var_result` is the return value. As a step that takes anything, its references are checked too."""
    return [
        {
            "id": 999 if call["name"] == "var_result" else call["label"].removeprefix("var"),
            "tool": call["name"],
            "args": converted(call["arguments"], r"\$var(\d+)([^$]*)\$", r"${steps.\1\2}"),
        }
        for call in calls
    ]


def nestful_tools(specs, calls):
    """Some tools are defined more than once. The labels used the definition that fits best."""
    yield ListedTool({"name": "var_result"}, OPEN.policy)
    for name in {call["name"] for call in calls} & specs.keys():
        given = [set(call["arguments"]) for call in calls if call["name"] == name]
        yield min(specs[name], key=lambda each, given=given: sum(misfit(each, names) for names in given))


def misfit(definition, names):
    schema = definition.input_schema
    return len(names - schema["properties"].keys()) + len(set(schema["required"]) - names)


def nestful_specs(name):
    specs = {}
    for spec in document(f"nestful/{name}-spec.json"):
        groups = ("query_parameters", "path_parameters", "parameters", "arguments")
        arguments = {key: value for group in groups for key, value in spec.get(group, {}).items()}
        required = [key for key, value in arguments.items() if value.get("required")]
        specs.setdefault(spec["name"], []).append(tool(spec["name"], arguments, required, spec["output_parameters"]))
    return specs


@pytest.mark.parametrize("name", ["non-executable-glaive", "non-executable-sgd"])
def test_nestful_defects_are_found_and_no_others(root, name):
    specs, plans = nestful_specs(name), document(f"nestful/{name}-data.json")
    labels = {row["index"]: row["defects"] for row in rows("nestful/defects.jsonl") if row["set"] == name}
    kinds = ANSWERS.keys() - {"too_few_arguments", "too_many_arguments"}
    differences = {}
    for index, row in enumerate(plans):
        scope = Scope.of(OPEN, root, nestful_tools(specs, row["output"]))
        report = check_plan(read_plan(json.dumps(nestful_plan(row["output"]))), scope)
        seen = {kind for kind in kinds if answers(report, kind)}
        if "duplicate_label" in seen:
            # A reference to an id that two steps share can mean either, so more findings may follow from it.
            seen &= labels[index].keys()
        if seen != labels[index].keys():
            differences[index] = seen, labels[index]
    assert len(plans) == len(labels) > 0
    assert differences == {}


def taskbench_plan(nodes):
    """Arguments are positional, so they are named by their position."""
    return [
        {
            "id": index,
            "tool": node["task"],
            "args": {
                f"arg{position}": converted(value, r"<node-(\d+)>", r"${steps.\1}")
                for position, value in enumerate(node.get("arguments", []))
            },
        }
        for index, node in enumerate(nodes)
    ]


@pytest.mark.parametrize("name", ["huggingface_CodeLlama-13b.jsonl", "huggingface_mistral-7b.jsonl"])
def test_taskbench_defects_are_found_and_no_others(root, name):
    specs = document("taskbench-llm-plans/huggingface_tools.json")["nodes"]
    arguments = {spec["id"]: [f"arg{n}" for n in range(len(spec["input-type"]))] for spec in specs}
    scope = Scope.of(OPEN, root, [tool(each, names, names) for each, names in arguments.items()])
    plans = rows(f"taskbench-llm-plans/{name}")
    labels = {row["line"]: row["defects"] for row in rows("taskbench-llm-plans/defects.jsonl") if row["file"] == name}
    kinds = {"unknown_tool", "cycle", "dangling_reference", "too_few_arguments", "too_many_arguments"}
    differences = {}
    for line, row in enumerate(plans, 1):
        report = check_plan(read_plan(json.dumps(taskbench_plan(row["task_nodes"]))), scope)
        seen = {kind for kind in kinds if answers(report, kind)}
        if labels[line] == ["malformed"]:
            # The script gave up on a node with no `arguments`. Here that is a step like any other.
            assert seen & {"too_few_arguments", "unknown_tool"}
        elif seen != set(labels[line]):
            differences[line] = seen, labels[line]
    assert len(plans) == len(labels) > 0
    assert differences == {}
