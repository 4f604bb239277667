import pytest

from runs.engine.checks.plan import check_plan
from runs.engine.planners.brief import Brief, Declined, PlanningFailed
from runs.engine.planners.offline import plan_offline
from tests.engine.helpers import found, put, run, scope_of


def args_of(scope, task, tool, **brief):
    return [each.args for each in plan_offline(Brief(task, **brief), scope).steps if each.tool == tool]


def paths(scope, task, tool="read_file", **brief):
    return [args["path"] for args in args_of(scope, task, tool, **brief)]


@pytest.mark.parametrize(
    "task",
    [
        "Read config.py and llm.py and explain how the endpoint is configured.",
        "Compare ./src/config.py with src\\config.py and src/config.py",
        "Where are settings.DEBUG and example.com used, e.g. in Node.js or .NET?",
        "See https://example.com/a.html and find `${steps.1}` and `a(b`",
        "List the files in src",
        "端点在哪里设置？",
        "add_user is called where?",
        "Save a report on retries",
        'Find "a" and "' + "." * 2_000 + '"',
    ],
    ids=lambda task: task[:30],
)
def test_ordinary_task_gives_an_approvable_plan(scope, task):
    plan = plan_offline(Brief(task), scope)
    assert [each for each in check_plan(plan, scope).findings if each.blocks] == []
    assert plan.by_id[plan.result].depends_on == tuple(range(1, plan.result))


@pytest.mark.parametrize(
    "task",
    [
        "Clean up the old exports",
        "Please e-mail README.md to the team",
        "Replace retries with a library call",
        "Do not rename a to b",
        "?",
    ],
)
def test_a_task_that_no_rule_covers_is_declined_and_gets_no_filler_step(scope, task):
    with pytest.raises(Declined, match="needs a model"):
        plan_offline(Brief(task), scope)


def test_named_files_are_found_in_their_folders(scope):
    assert paths(scope, "Explain Config.py and llm.py.") == ["src/config.py", "src/llm.py"]


@pytest.mark.parametrize(
    ("name", "code"), [(".env.local", "path_denied"), ("../a.txt", "path_traversal"), ("absent.md", "missing_file")]
)
def test_file_that_cannot_be_read_is_shown_blocked(scope, name, code):
    assert found(check_plan(plan_offline(Brief(f"Read {name}"), scope), scope)) == [(1, "args.path", code, "deny")]


def test_key_words_find_other_forms_of_the_word(root, scope):
    put(root, {"notes.txt": "The configuration of time-outs\n"})
    [args] = args_of(scope, "How is it configured?", "search")
    assert [item["path"] for item in run(scope, "search", **args)["items"]] == ["notes.txt"]


def test_quoted_phrase_is_searched_as_it_is(scope):
    assert args_of(scope, 'Find "max retries" please', "search") == [{"query": "max retries"}]


@pytest.mark.parametrize("target", ["reports/out.md", "reports/out.adoc", "out.adoc"])
def test_named_target_is_written_not_read(scope, target):
    task = f"Sum up llm.py and save it to {target}"
    assert (paths(scope, task), paths(scope, task, "write_file")) == (["src/llm.py"], [target])


def test_unnamed_report_never_replaces_a_file(root, scope):
    put(root, {"reports/retries.md": "kept"})
    assert paths(scope, "Write a report on retries", "write_file") == ["reports/retries-2.md"]


def test_revision_can_drop_a_file_and_the_saving(scope):
    task, request = "Read config.py and llm.py, then save a report", "Skip llm.py. Do not save it."
    assert paths(scope, task, request=request) == ["src/config.py"]
    assert paths(scope, task, "write_file", request=request) == []


def test_workspace_that_is_off_limits_fails_with_the_reason(root):
    with pytest.raises(PlanningFailed, match="belongs to agentui"):
        plan_offline(Brief("Look around"), scope_of(root, protected=[root]))
