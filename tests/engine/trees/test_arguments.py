import pytest

from runs.engine.schemas import schema_fault
from tests.engine.helpers import check, scope_of, step
from tests.engine.trees.helpers import TEXT, TOOL, game

MEETING = {"name": "a", "people": ["A"], "minutes": 30}
SCHEDULE = {"kind": "schedule", "days": ["Monday"], "meetings": [MEETING]}


def findings(root, has_model=True, **args):
    scope = scope_of(root, '[tools]\nallow = ["*"]', has_model=has_model)
    return [(each.field, each.message) for each in check(scope, step(1, "tree_search", **args)).findings]


@pytest.mark.parametrize(
    ("args", "field", "says"),
    [
        ({"problem": {"kind": "chess"}}, "problem", "`problem.kind` must be one of"),
        ({"problem": game(1, 2, 3, 0)}, "problem", "`problem.numbers[3]` must be at least 1"),
        ({"problem": {"kind": "text"}}, "problem", "`problem.statement` is required"),
        ({"problem": "24"}, "problem", "must be an object"),
        ({"problem": SCHEDULE | {"hours": ["nine", "5pm"]}}, "problem", "HH:MM"),
        ({"problem": SCHEDULE | {"meetings": [MEETING | {"after": ["a"]}]}}, "problem", "circle"),
        ({"problem": SCHEDULE | {"meetings": [MEETING | {"after": ["b"]}]}}, "problem", "no meeting"),
        ({"problem": SCHEDULE | {"meetings": [MEETING] * 2}}, "problem", "twice"),
        ({"problem": TEXT, "generate": "enumerate"}, "generate", "no list of moves"),
        ({"problem": TEXT, "evaluate": "checker"}, "evaluate", "no checker"),
        ({"problem": TEXT, "strategy": "dfs", "beam": 2}, "beam", "Only `bfs`"),
        ({"problem": game(1, 2, 3, 4), "max_depth": 2}, "max_depth", "takes 3 thoughts"),
    ],
)
def test_a_bad_argument_is_named(root, args, field, says):
    [(found, message)] = findings(root, **args)
    assert found == f"args.{field}"
    assert says in message


def test_only_searches_that_ask_a_model_need_one(root):
    assert findings(root, False, problem=SCHEDULE) == []
    assert [field for field, _ in findings(root, False, problem=TEXT)] == ["args.problem"]
    assert [field for field, _ in findings(root, False, problem=SCHEDULE, evaluate="vote")] == ["args.evaluate"]


def test_a_search_without_a_model_has_no_estimate():
    assert TOOL.estimate({"problem": SCHEDULE}) is None


def test_an_unknown_problem_is_estimated_as_text():
    assert TOOL.estimate({}).most_calls == TOOL.estimate({"problem": TEXT}).most_calls == 20


def test_the_schema_is_valid():
    assert schema_fault(TOOL.input_schema) is None
