import re

import pytest

from tests.support.helpers import plan, step

HTMX = {"HX-Request": "true"}


def save(member, run, number, form, version=1):
    return member.pages.post(f"/runs/{run}/steps/{number}", {"version": version} | form, headers=HTMX)


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("query", "007", "007"),
        ("query", "true", "true"),
        ("context", "3", 3),
        ("regex", "true", True),
        ("context", "${steps.9}", "${steps.9}"),
        ("context", "many", "many"),
    ],
)
def test_a_typed_value_gets_the_type_that_the_schema_wants(name, typed, value, operator):
    run = operator.submit(plan(step(1, "search", query="a")))
    save(operator, run, 1, {f"arg.{name}": typed})
    assert repr(operator.run(run)["steps"][0]["args"][name]) == repr(value)


def test_emptying_a_field_removes_the_argument(operator):
    run = operator.submit(plan(step(1, "read_file", path="README.md", end_line=3, colour="red")))
    save(operator, run, 1, {"arg.end_line": "", "arg.colour": ""})
    assert operator.run(run)["steps"][0]["args"] == {"path": "README.md"}


def test_another_tool_keeps_only_the_arguments_that_it_takes(operator):
    run = operator.submit(plan(step(1, "read_file", path="README.md", end_line=3)))
    save(operator, run, 1, {"tool": "edit_file", "arg.old": "Ticket\r\n", "arg.new": ""})
    assert operator.run(run)["steps"][0]["args"] == {"path": "README.md", "old": "Ticket\n", "new": ""}


def test_removing_a_step_keeps_the_order_of_the_rest(operator):
    run = operator.submit(plan(*(step(n, "wait", *range(1, n)[-1:], seconds=0) for n in (1, 2, 3)), result=2))
    operator.pages.post(f"/runs/{run}/steps/2/remove", {"version": 1})
    assert operator.run(run)["plan"] == plan(step(1, "wait", seconds=0), step(3, "wait", 1, seconds=0))


def test_a_new_step_never_takes_a_removed_steps_id(operator):
    run = operator.submit(plan(step(1, "wait", seconds=0), step(2, "wait", seconds=0)))
    operator.pages.post(f"/runs/{run}/steps/2/remove", {"version": 1})
    save(operator, run, "new", {"arg.path": "README.md"}, version=2)
    assert [each["id"] for each in operator.run(run)["steps"]] == [1, 3]


def test_a_stale_save_shows_the_other_edit_and_a_second_save_keeps_both(operator, admin):
    run = operator.submit(plan(step(1, "read_file", path="README.md")))
    save(admin, run, 1, {"arg.path": "src/llm.py"})
    form = {"opened": 1, "arg.path": "README.md", "arg.end_line": "5"}
    refused = save(operator, run, 1, form)
    assert (refused.status_code, "<ins>src/llm.py</ins>" in refused.text) == (409, True)
    save(operator, run, 1, form, version=2)
    assert operator.run(run)["steps"][0]["args"] == {"path": "src/llm.py", "end_line": 5}


def test_unreadable_json_is_given_back(operator):
    run = operator.submit(plan(step(1, "wait", seconds=0)))
    answer = operator.pages.post(f"/runs/{run}/json", {"version": 1, "plan": "steps: [my long draft"})
    assert (answer.status_code, "my long draft" in answer.text, "line 1" in answer.text) == (422, True, True)


@pytest.mark.parametrize(
    "steps",
    [
        [step(1, "wait", seconds=0), step(1, "wait", seconds=1)],
        [step(1, "wait", 2, seconds=0), step(2, "wait", 1, 7, seconds=0)],
        [{"id": 0, "items": 1, "args": {"items": {"a": None}, "": "\0", "path": 5}, "expect": {"items": 1}}],
        [step(1, "write_file", path=["a"], content="${steps.x}"), step(2, "edit_file", path="src", old="a", new="b")],
    ],
)
def test_a_plan_that_makes_no_sense_still_has_a_page_with_every_finding(steps, operator):
    run = operator.submit(plan(*steps))
    page = operator.pages.get(f"/runs/{run}").text
    findings = operator.run(run)["findings"]
    assert findings
    assert all(f'data-code="{finding["code"]}"' in page for finding in findings)
    assert {operator.pages.get(f"/runs/{run}/{tab}").status_code for tab in ("result", "record", "json")} == {200}


def test_two_edits_of_one_field_are_both_shown_until_one_is_chosen(operator, admin):
    run = operator.submit(plan(step(1, "read_file", path="README.md")))
    save(admin, run, 1, {"arg.path": "src/llm.py", "arg.end_line": "5"})
    form = {"opened": 1, "arg.path": "src/config.py", "arg.end_line": "5"}
    # Having seen version 2, as after a reload, is no reason to pass over it.
    for seen in (1, 2):
        refused = save(operator, run, 1, form, version=seen)
        assert (refused.status_code, re.findall(r'<td class="value">(.*?)<', refused.text)) == (
            409,
            ["src/llm.py", "src/config.py"],
        )
    save(operator, run, 1, form | {"despite": 2}, version=2)
    assert operator.run(run)["steps"][0]["args"] == {"path": "src/config.py", "end_line": 5}


def test_saving_mine_over_theirs_leaves_no_description_of_their_file(operator, admin):
    run = operator.submit(plan(step(1, "read_file", path="README.md") | {"description": "Read README.md"}))
    save(admin, run, 1, {"arg.path": "src/llm.py"})
    save(operator, run, 1, {"opened": 1, "arg.path": "src/config.py", "despite": 2}, version=2)
    assert operator.run(run)["steps"][0]["description"] == "Read src/config.py"


def test_a_collision_shows_all_that_its_page_has_not_seen(operator, admin):
    run = operator.submit(plan(step(1, "read_file", path="README.md"), step(2, "wait", seconds=0)))
    save(admin, run, 2, {"arg.seconds": "3599"})
    save(admin, run, 1, {"arg.path": "src/llm.py"}, version=2)
    assert "<ins>3599</ins>" in save(operator, run, 1, {"opened": 2, "arg.path": "src/config.py"}, version=1).text


@pytest.mark.parametrize(
    ("path", "form", "said"),
    [
        ("steps/1", {"arg.path": "README.md"}, "nothing blocks the plan"),
        ("steps/1", {"arg.path": "../x"}, "leads outside the workspace"),
        ("steps/1", {"arg.end_line": "[1"}, "The JSON is cut off"),
        ("steps/new", {"arg.path": "README.md"}, "Step 1 is blocked"),
        ("json", {"plan": '[{"id": 4, "tool": "nope"}]'}, "There is no tool"),
        ("json", {"plan": "steps: [oops"}, "line 1"),
    ],
)
def test_what_is_typed_is_checked_and_not_saved(path, form, said, operator, auditor):
    run = operator.submit(plan(step(1, "read_file", path=".env")))
    before = operator.events(run)
    assert said in " ".join(operator.pages.post(f"/runs/{run}/{path}?check", form).text.split())
    assert auditor.pages.post(f"/runs/{run}/{path}?check", form).status_code == 403
    assert operator.events(run) == before
