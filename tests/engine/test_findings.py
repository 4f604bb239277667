import pytest

from runs.engine.checks.calls import check_call
from runs.engine.checks.plan import check_plan
from runs.engine.checks.planned import PlannedCall
from runs.engine.plans.history import History
from runs.engine.plans.reader import read_plan
from runs.engine.policy.schema import Effect
from tests.engine.helpers import check, found, read, scope_of, step, write

LIST = step(1, "list_files")


def rule(tool, require, effect="deny"):
    return f'[[rules]]\nname = "house"\ntool = "{tool}"\neffect = "{effect}"\nrequire.properties.{require}\n'


@pytest.mark.parametrize(
    ("steps", "where", "code", "words"),
    [
        ([], (None, "steps"), "invalid_plan", "no steps"),
        ([read(1) | {"depend_on": []}], (1, "depend_on"), "invalid_plan", "did you mean `depends_on`"),
        ([read(1) | {"expect": {"has": "x"}}], (1, "expect.has"), "invalid_plan", "not a known field"),
        ([step(n, "wait", seconds=0) for n in range(21)], (None, "steps"), "too_many_steps", "allows 20"),
        ([read(1), write(1)], (1, "id"), "duplicate_id", "2 steps"),
        ([read(1, after=[7])], (1, "depends_on"), "unknown_dependency", "no step 7"),
        ([read(1, after=[1])], (1, "depends_on"), "cycle", "itself"),
        ([step(1, "readfile")], (1, "tool"), "unknown_tool", "did you mean `read_file`"),
        ([{"id": 1}], (1, "tool"), "unknown_tool", "Choose a tool"),
        ([step(1, "read_file")], (1, "args.path"), "invalid_argument", "is required"),
        ([step(1, "list_files", pth=".")], (1, "args.pth"), "invalid_argument", "did you mean `path`"),
        ([step(1, "wait", seconds="5")], (1, "args.seconds"), "invalid_argument", "must be a number"),
        ([step(1, "wait", seconds=3601)], (1, "args.seconds"), "invalid_argument", "at most 3600"),
        ([read(1, "src")], (1, "args.path"), "invalid_argument", "is a folder"),
        ([read(1, "a\0")], (1, "args.path"), "invalid_argument", "not a usable"),
        ([step(1, "list_files", glob="*.{py,md}")], (1, "args.glob"), "invalid_argument", "choices"),
        ([step(1, "search", query="(", regex=True)], (1, "args.query"), "invalid_argument", "regular expression"),
        ([step(1, "search", query="(a{999}){999}", regex=True)], (1, "args.query"), "invalid_argument", "repeats"),
        ([step(1, "search", query="a", source="docs")], (1, "args.source"), "invalid_argument", "no source"),
        ([LIST, step(2, "synthesize", [1], schema={"type": "x"})], (2, "args.schema"), "invalid_argument", "at `type`"),
        ([read(2, "${steps.9}")], (2, "args.path"), "bad_reference", "not in the plan"),
        ([read(2, "${step.1}")], (2, "args.path"), "bad_reference", "not a reference"),
        ([LIST, read(2, "${steps.1.files}")], (2, "args.path"), "bad_reference", "it has `items`"),
        ([LIST, read(2, "${steps.1.items}")], (2, "args.path"), "bad_reference", "is a list, but text"),
        ([read(1), read(2, "${steps.1.path}")], (2, "args.path"), "bad_reference", "is text there"),
        ([read(1), write(2, content="{{step_1}}")], (2, "args.content"), "placeholder", "${steps.1}"),
        ([LIST, write(2, content="<summary here>", after=[1])], (2, "args.content"), "placeholder", "${steps.1}"),
        ([read(1, "../a")], (1, "args.path"), "path_traversal", "outside"),
        ([read(1, "C:\\a")], (1, "args.path"), "path_traversal", "outside"),
        ([read(1, ".env.local")], (1, "args.path"), "path_denied", "`.env*`"),
        ([read(1), read(2, "src\\config.py")], (2, "args"), "duplicate_step", "Step 1"),
        ([LIST, step(2, "list_files", path="./")], (2, "args"), "duplicate_step", "Step 1"),
        ([write(1), write(2, content="other")], (2, "args.path"), "write_conflict", "Step 1"),
        ([read(1, "absent.md")], (1, "args.path"), "missing_file", "no file `absent.md`"),
        ([write(1), read(2, "reports/b.md", [1])], (2, "args.path"), "missing_file", "no earlier step"),
        ([LIST, step(2, "synthesize", [1], schema={})], (2, "args.schema"), "needs_model", "ANTHROPIC_API_KEY"),
        ([read(1) | {"expect": {"judge": "Fine"}}], (1, "expect.judge"), "needs_model", "ANTHROPIC_API_KEY"),
    ],
)
def test_fault_is_denied_at_its_field(scope, steps, where, code, words):
    report = check(scope, *steps)
    assert found(report) == [(*where, code, "deny")]
    assert words in report.findings[0].message


@pytest.mark.parametrize(
    "steps",
    [
        [step(1, "wait", seconds=1), step(2, "wait", seconds=1)],
        [read(1), read(2, after=[1])],
        [write(1), write(2, content="other", after=[1])],
        [write(1), read(2, "reports/a.md", [1]), step(3, "list_files", [2], path="reports")],
        [LIST, step(2, "read_file", path="${steps.1.items[0].path}", end_line="${steps.1.items[0].size}")],
        [LIST, write(2, content="[1, 2]", after=[1]), write(3, "reports/b", "[see step 1](a.md)", [1])],
        [write(1, content="$${steps.9} ${HOME}")],
        [step(1, "search", query=r"\w{8}-\w{4}-\w{4}-\w{4}-\w{12} \w{40}", regex=True)],
    ],
)
def test_sound_plan_has_no_findings(scope, steps):
    assert found(check(scope, *steps)) == []


def test_plan_level_faults_have_no_step(scope):
    expected = [(None, "titel", "invalid_plan", "deny"), (None, "result", "invalid_plan", "deny")]
    assert found(check(scope, read(1), result=2, titel="x")) == expected


def test_only_the_steps_in_a_cycle_are_flagged(scope):
    steps = [step(n, "wait", [need], seconds=0) for n, need in {1: 3, 2: 1, 3: 2, 4: 3}.items()]
    assert [each.step for each in check(scope, *steps).findings] == [1, 2, 3]


def test_broken_policy_is_the_only_finding(root):
    assert found(check(scope_of(root, "max_steps ="), read(1, "../a"))) == [(None, "policy", "policy_error", "deny")]


@pytest.mark.parametrize("unlisted", ["override", "deny"])
def test_what_is_on_no_list_gets_the_unlisted_effect(root, unlisted):
    report = check(scope_of(root, f'unlisted = "{unlisted}"\n[tools]\nallow = []'), write(1, "a.md"))
    assert found(report) == [(1, "tool", "tool_not_allowed", unlisted), (1, "args.path", "path_denied", unlisted)]
    assert report.blocked


def test_denied_tool_cannot_be_overridden(root):
    report = check(scope_of(root, '[tools]\ndeny = ["read_*"]'), read(1))
    assert found(report) == [(1, "tool", "tool_not_allowed", "deny")]


def test_plan_that_needs_more_calls_than_allowed_is_over_budget(root):
    scope = scope_of(root, "max_model_calls = 1", has_model=True)
    assert found(check(scope, LIST, step(2, "synthesize", [1]))) == []
    judged = step(2, "synthesize", [1]) | {"expect": {"judge": "Fine"}}
    assert found(check(scope, LIST, judged)) == [(None, "steps", "over_budget", "deny")]


def test_late_arguments_pause_unless_waived(root, scope):
    steps = read(1), write(2, content="${steps.1}")
    assert found(check(scope, *steps)) == [(2, "args.content", "late_arguments", "confirm")]
    assert found(check(scope_of(root, '[tools]\nno_confirm = ["write_*"]'), *steps)) == []


def test_confirm_list_pauses_without_blocking(root):
    report = check(scope_of(root, '[tools]\nconfirm = ["read_file"]'), read(1))
    assert (found(report), report.blocked) == ([(1, "tool", "rule", "confirm")], False)


@pytest.mark.parametrize("effect", [each for each in Effect if each is not Effect.APPROVAL])
def test_rule_sees_defaults_and_has_its_own_effect(root, effect):
    scope = scope_of(root, rule("synth*", "max_words.maximum = 100", effect))
    assert found(check(scope, LIST, step(2, "synthesize", [1]))) == [(2, "args.max_words", "rule", effect)]
    assert found(check(scope, LIST, step(2, "synthesize", [1], max_words=100))) == []


def test_rule_sees_the_normalised_path(root):
    scope = scope_of(root, rule("read_file", 'path.pattern = "^docs/"'))
    assert found(check(scope, read(1, "docs/../src/llm.py"))) == [(1, "args.path", "rule", "deny")]


@pytest.mark.parametrize(("output", "codes"), [("docs/a", []), ("src/a", ["rule"]), (".env", ["path_denied", "rule"])])
def test_reference_is_judged_once_it_is_filled_in(root, output, codes):
    scope = scope_of(root, rule("read_file", 'path.pattern = "^docs/"'))
    plan = read_plan([read(1, "docs/guide.md"), read(2, "${steps.1}")])
    assert found(check_plan(plan, scope)) == []
    assert [each.code for each in check_call(PlannedCall.planned(plan.by_id[2], scope).resolved({1: output}))] == codes


def test_strongest_effect_is_shown_first(scope):
    edit = step(1, "edit_file", path="absent.md", old="a", new="b")
    assert found(check(scope, edit)) == [(1, "args.path", "missing_file", "deny")]


def test_first_listed_code_is_shown_among_equals(root):
    report = check(scope_of(root, rule("*", "path.maxLength = 1")), read(1, "../a"))
    assert (found(report), len(report.all)) == ([(1, "args.path", "path_traversal", "deny")], 2)


def test_hidden_confirm_still_pauses(root):
    report = check(scope_of(root, '[tools]\nallow = []\nconfirm = ["*"]'), read(1))
    assert found(report) == [(1, "tool", "tool_not_allowed", "override")]
    assert len(report.having(Effect.CONFIRM)) == 1


def test_finished_steps_are_past_judging(scope):
    plan = read_plan([read(1, ".env.local"), read(2), read(3)])
    assert found(check_plan(plan, scope, History(finished={n: plan.by_id[n] for n in (1, 2)}))) == []


def test_result_is_the_last_step_without_a_side_effect(scope):
    plans = [[read(1), read(2), write(3)], [write(1), write(2)], {"steps": [read(1), read(2)], "result": 1}]
    assert [scope.result_step(read_plan(each)) for each in plans] == [2, 2, 1]
