import subprocess
import sys

import pytest

from runs.engine.planners.brief import Answer, Brief, PlanningFailed, Unclear
from runs.engine.planners.named_paths import known_files
from runs.engine.planners.offline import plan_offline
from runs.engine.planners.project_tests import command_for_tests
from runs.engine.plans.references import unescaped
from tests.engine.helpers import put, scope_of

UNITTEST = "import unittest\nimport llm\nclass T(unittest.TestCase):\n    def test_it(self): assert llm.ENDPOINT\n"
WORDS = {"old": "foo", "new": "bar", "whole_words": True}


def calls(scope, task, **brief):
    return [(each.tool, unescaped(each.args)) for each in plan_offline(Brief(task, **brief), scope).steps]


@pytest.mark.parametrize(
    ("task", "args"),
    [
        ("rename foo to bar", WORDS),
        ("Please rename the function `foo` to `bar` everywhere.", WORDS),
        ("Can you rename foo() to bar() across the whole project?", WORDS),
        ("Rename foo to bar, update all its callers and make sure the tests still pass", WORDS),
        ("Rename foo to bar in src", WORDS | {"glob": "src/**"}),
        ("Rename foo in llm.py to bar", WORDS | {"glob": "src/llm.py"}),
        ("Rename foo to bar in *.py files", WORDS | {"glob": "*.py"}),
        ("Rename settings.DEBUG to settings.VERBOSE.", WORDS | {"old": "settings.DEBUG", "new": "settings.VERBOSE"}),
        ("Rename größe to 大小", WORDS | {"old": "größe", "new": "大小"}),
        ("Replace 1.5 with 2.0.", {"old": "1.5", "new": "2.0"}),
        ("Replace config.py with settings.py", {"old": "config.py", "new": "settings.py"}),
        ('Replace "not in all files" with "" in every file', {"old": "not in all files", "new": ""}),
        ("replace 'a (b' with `${steps.1} \\1`", {"old": "a (b", "new": "${steps.1} \\1"}),
    ],
)
def test_text_is_changed_as_the_task_words_it(scope, task, args):
    assert calls(scope, task) == [("replace_in_files", args)]


@pytest.mark.parametrize(
    ("task", "to"),
    [
        ("Rename llm.py to client.py", "src/client.py"),
        ("Rename the file src/llm.py to lib/client.py.", "lib/client.py"),
        ("Rename llm.py in src to lib/", "lib/llm.py"),
    ],
)
def test_a_file_is_moved(scope, task, to):
    assert calls(scope, task) == [("move_file", {"path": "src/llm.py", "to": to})]


def test_it_asks_which_of_several_files_with_one_name_is_meant(root, scope):
    put(root, {"a/notes.md": "", "b/notes.md": ""})
    with pytest.raises(Unclear) as raised:
        plan_offline(Brief("Rename notes.md to todo.md"), scope)
    assert raised.value.question.choices == ("a/notes.md", "b/notes.md")
    plan = plan_offline(Brief("Rename notes.md to todo.md", answers=(Answer("Which?", "b/notes.md"),)), scope)
    assert plan.steps[0].args == {"path": "b/notes.md", "to": "b/todo.md"}


def test_several_changes_are_made_in_order(scope):
    plan = plan_offline(Brief("Rename llm.py to client.py, then replace llm with client"), scope)
    assert [(each.tool, each.depends_on) for each in plan.steps] == [("move_file", ()), ("replace_in_files", (1,))]


@pytest.mark.parametrize("task", ["Sum up llm.py, but do not rename foo to bar", "Explain how to rename foo to bar"])
def test_a_task_that_only_sounds_like_a_change_changes_nothing(scope, task):
    plan = plan_offline(Brief(task), scope)
    assert not any(scope.has_side_effect(each.tool) for each in plan.steps)
    assert "rename old_name to new_name" in plan.explanation


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ("Rename foo to bar but not in docs", "no rule for “but not in docs”"),
        ("Rename foo to bar in the comments", "no file or folder `comments`"),
        ("Rename the folder src to lib", "cannot rename a folder"),
        ("Rename guide.md to manual.md", "Several files"),
    ],
)
def test_what_no_rule_can_keep_to_is_refused(root, scope, task, cause):
    put(root, {"src/guide.md": ""})
    with pytest.raises(PlanningFailed, match=cause):
        calls(scope, task)


def test_what_is_left_out_is_said(scope):
    assert "“tell the team”" in plan_offline(Brief("Rename foo to bar and tell the team"), scope).left_out[0]


def test_a_revision_narrows_or_replaces_the_change(scope):
    assert calls(scope, "Rename foo to bar.", request="Only in src")[0][1] == WORDS | {"glob": "src/**"}
    assert calls(scope, "Rename foo to baz", request="Rename foo to bar instead")[0][1] == WORDS


def test_without_a_look_the_plan_is_the_same_whatever_the_files_hold(root, scope):
    plans = []
    for text in (UNITTEST + "foo = 1\n", "pass\n"):
        put(root, {"tests/test_it.py": text})
        plans.append(plan_offline(Brief("Rename foo to bar"), scope))
    assert plans[0] == plans[1]


@pytest.mark.parametrize(
    "files",
    [
        {"src/test_it.py": UNITTEST},
        {"my tests/test_it.py": UNITTEST},
        {"tests/__init__.py": "", "tests/unit/__init__.py": "", "tests/unit/test_it.py": UNITTEST},
    ],
    ids=["beside the code", "a plain folder", "a package"],
)
def test_the_unittest_command_finds_the_tests(root, scope, files):
    put(root, files)
    command = command_for_tests(scope.workspace, known_files(scope), may_read=True).replace("python3", sys.executable)
    done = subprocess.run(["sh", "-c", command], cwd=root, capture_output=True, text=True, check=True)
    assert "Ran 1 test" in done.stderr


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"test_it.py": "def test(): pass", ".venv/bin/pytest": ""}, ".venv/bin/python -m pytest -q"),
        ({"test_it.py": "def test(): pass"}, None),
        ({"package.json": '{"scripts": {"test": "node --test"}}'}, "npm test"),
        ({"package.json": '{"scripts": {"test": "jest"}, "devDependencies": {}}'}, None),
        ({"package.json": "[1"}, None),
        ({"package.json": '{"scripts": null}'}, None),
    ],
)
def test_other_tests_are_run_only_where_they_can_be(root, scope, files, command):
    put(root, files)
    assert command_for_tests(scope.workspace, known_files(scope), may_read=True) == command


def test_tests_are_left_out_with_the_reason_if_the_policy_allows_no_command(root):
    put(root, {"src/test_it.py": UNITTEST})
    scope = scope_of(root, '[tools]\nallow = ["replace_in_files"]')
    plan = plan_offline(Brief("Rename foo to bar", may_look=True), scope)
    assert [each.tool for each in plan.steps] == ["replace_in_files"]
    assert "No tests are run. " in plan.explanation
    assert "`run_command`" in plan.explanation
