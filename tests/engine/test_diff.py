from runs.engine.plans.diff import diff_plans
from runs.engine.plans.reader import read_plan
from tests.engine.helpers import read, step, write


def diff(old, new):
    return diff_plans(read_plan(old), read_plan(new))


def fields(changes):
    return [(each.field, each.kind, each.before, each.after) for each in changes]


def test_steps_are_kept_added_changed_or_removed():
    result = diff([read(1), read(2), read(3)], [write(4), read(2, "b"), read(1)])
    assert [(each.step, each.kind) for each in result.steps] == [(2, "changed"), (3, "removed"), (4, "added")]
    assert result.summary == "1 kept · 1 added · 1 changed · 1 removed"


def test_change_names_each_field():
    result = diff([step(1, "t", a=1, b=2)], [step(1, "t", [2], a=3) | {"expect": {"contains": "x"}}])
    assert fields(result.steps[0].fields) == [
        ("args.a", "changed", 1, 3),
        ("args.b", "removed", 2, None),
        ("depends_on", "added", None, [2]),
        ("expect.contains", "added", None, "x"),
    ]


def test_values_are_compared_as_json():
    assert diff([step(1, "t", a=1)], [step(1, "t", a=True)])
    assert diff([step(1, "t")], [step(1, "t", a=None)])
    assert not diff([step(1, "t", a=1)], [step(1, "t", a=1.0)])


def test_result_counts_and_explanation_does_not():
    result = diff([read(1)], {"steps": [read(1)], "result": 1, "explanation": "Why"})
    assert fields(result.fields) == [("result", "added", None, 1)]


def test_removing_one_of_two_steps_with_the_same_id_shows():
    assert diff([read(1), write(1)], [read(1)]).summary == "1 kept · 1 removed"
