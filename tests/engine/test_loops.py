"""`for_each` in the plan format, and what the check says of it before anything runs."""

import pytest

from runs.engine.plans.diff import diff_plans
from runs.engine.plans.history import renumbered
from runs.engine.plans.reader import read_plan
from runs.engine.plans.references import ITEM, fill
from runs.engine.plans.schema import Plan
from runs.engine.plans.unreadable import Unreadable
from tests.engine.helpers import check, found, read, scope_of, step, write

LISTING = step(1, "list_files")


def loop(each, for_each):
    return each | {"for_each": for_each}


@pytest.mark.parametrize(
    ("written", "meant"),
    [(["a", 1], ["a", 1]), ('["a", 1]', ["a", 1]), (" ${steps.1.items}\n", "${steps.1.items}"), ([], []), ("", None)],
)
def test_a_list_may_come_as_json_text_and_empty_text_is_no_loop(written, meant):
    assert read_plan([LISTING, loop(read(2), written)]).steps[1].data().get("for_each") == meant


def test_a_broken_list_is_named():
    with pytest.raises(Unreadable, match=r"steps\[0\]\.for_each"):
        read_plan([loop(read(1), '["a",')])


def test_a_loop_waits_for_its_list_and_follows_it_to_a_new_id():
    looping = read_plan([LISTING, loop(read(2, "${item.path}"), "${steps.1.items}")]).steps[1]
    moved = renumbered(looping, {1: 7})
    assert (looping.depends_on, moved["depends_on"], moved["for_each"]) == ((1,), [7], "${steps.7.items}")


def test_a_stored_plan_is_given_no_field_and_no_dependency_that_would_change_its_hash():
    stored = {"steps": [LISTING, loop(read(2), "${steps.1}")]}
    stored = {"steps": [{"description": "", "args": {}} | each for each in stored["steps"]]}
    assert Plan.model_validate(stored).data() == stored


def test_a_diff_shows_the_list_even_if_it_is_empty():
    [change] = diff_plans(read_plan([read(1)]), read_plan([loop(read(1), [])])).steps
    assert [(each.field, each.kind, each.after) for each in change.fields] == [("for_each", "added", [])]


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("${item}", {"a": [1, "x"]}),
        ("${item.a[0]}", 1),
        ("<${item.a[1]}>", "<x>"),
        ("${items} $${item}", "${items} ${item}"),
    ],
)
def test_item_names_the_element_or_a_part_of_it(text, filled):
    assert fill(text, {ITEM: {"a": [1, "x"]}}) == filled


@pytest.mark.parametrize(
    ("looping", "field", "code", "words"),
    [
        (loop(read(2), "all files"), "for_each", "invalid_plan", "must be a list"),
        (loop(read(2), 3), "for_each", "invalid_plan", "must be a list"),
        (loop(read(2), "${steps.1}"), "for_each", "bad_reference", "Name the part of it that is a list"),
        (loop(read(2), "${steps.9}"), "for_each", "bad_reference", "not in the plan"),
        (loop(read(2), list(range(201))), "for_each", "too_many_items", "201 items; the policy allows 200"),
        (loop(read(2, "${item.file}"), "${steps.1.items}"), "args.path", "bad_reference", "each item has no field"),
        (loop(read(2, "${item}"), "${steps.1.items}"), "args.path", "bad_reference", "is an object"),
        (loop(read(2, "${ item }"), ["README.md"]), "args.path", "bad_reference", "Write `${item.path}`"),
        (loop(read(2, "${item.p}"), [{"p": "a"}, {}]), "args.path", "bad_reference", "Item 2: The item has no `p`"),
        (loop(read(2, "${item}"), ["src/config.py", 7]), "args.path", "invalid_argument", "Item 2: `path`"),
        (loop(read(2, "${item}"), ["src/config.py", "../x"]), "args.path", "path_traversal", "../x"),
        (loop(read(2, "${item}"), ["src/config.py", "gone"]), "args.path", "missing_file", "`gone`"),
    ],
)
def test_a_fault_of_a_loop_is_found_at_its_field(scope, looping, field, code, words):
    report = check(scope, LISTING, looping)
    assert found(report) == [(2, field, code, "deny")]
    assert words in report.findings[0].message


def test_only_a_list_from_an_earlier_step_pauses_a_side_effect(scope):
    writing = write(2, "reports/${item.path}")
    assert found(check(scope, loop(writing, [{"path": "a"}, {"path": "b"}]))) == []
    assert found(check(scope, LISTING, loop(writing, "${steps.1.items}"))) == [
        (2, "for_each", "late_arguments", "confirm")
    ]


def test_a_loop_counts_as_one_step_but_its_items_conflict_with_other_steps(root):
    scope, writing = scope_of(root, "max_steps = 2"), loop(write(1, "reports/${item}"), list("abcaa"))
    assert found(check(scope, writing, write(2, "reports/d"))) == []
    assert found(check(scope, writing, write(2, "reports/c"))) == [(2, "args.path", "write_conflict", "deny")]
