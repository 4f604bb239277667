"""What is said about a command before it runs."""

import shutil
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runs.engine.checks.calls import check_call
from runs.engine.planners.brief import Brief
from runs.engine.planners.prompts import planning_request
from runs.engine.policy.file import DEFAULT_TEXT, parse_policy
from runs.engine.tools.shell_references import misplaced, with_variables
from tests.engine.helpers import check, found, planned, put, read, scope_of, seeded, step
from tests.support.sandbox import require_sandbox

ALLOWED = '[tools]\nallow = ["*"]\nno_confirm = ["run_command"]\n'


def report_on(root, **args):
    require_sandbox()
    return check(scope_of(root, ALLOWED), read(1), step(2, "run_command", [1], **args))


@pytest.mark.parametrize(
    ("text", "is_allowed"),
    [(DEFAULT_TEXT, True), (ALLOWED, True), ("[tools]", False), ('[tools]\nallow = ["read_file"]', False)],
    ids=["new", "covers it", "no allow", "own allow"],
)
def test_only_a_policy_file_that_says_so_allows_commands(text, is_allowed):
    assert parse_policy(text).policy.allows_tool("run_command") == is_allowed


@pytest.mark.parametrize("entry", ["/", "~", "~/", "//tmp/.", "/run", "/proc/1", "", "vendor/**"])
def test_policy_cannot_open_the_sandbox_by_a_slip(entry):
    assert "`commands.read` has" in parse_policy(f'[tools]\n[commands]\nread = ["{entry}"]').error


@pytest.mark.parametrize(
    ("command", "place"),
    [
        ("echo '${steps.1}'", "in single quotes"),
        ("echo \"$(echo '${steps.1}')\"", "in single quotes"),
        (r"echo $'\' ${steps.1}'", "in single quotes"),
        ("cat <<END\n${steps.1}\nEND", "in a here-document"),
        ("cat <<A <<-'B' | wc\nA\n\tx ${steps.1}\n\tB", "in a here-document"),
        ("echo `echo ${steps.1}`", "between backticks"),
        ("echo $((1 + ${steps.1}))", "in arithmetic"),
        ('(( $(echo "${steps.1}") > 1 ))', "in arithmetic"),
        ("echo ${HOME:${steps.1}}", "inside another"),
        ("echo \\${steps.1}", "after a backslash"),
        (" ${steps.1}\n", "cannot be the whole command"),
    ],
)
def test_reference_that_cannot_be_passed_as_data_is_a_finding_that_points_to_stdin(root, command, place):
    report = report_on(root, command=command)
    assert found(report) == [(2, "args.command", "invalid_argument", "deny")]
    assert place in report.findings[0].message
    assert "`stdin`" in report.findings[0].message


@pytest.mark.parametrize(
    "command",
    [
        "echo \"it's ${steps.1}\" 'a' ${steps.1}",
        "cat <<END\nit's\nEND\necho ${steps.1}",
        "cat <<< ${steps.1}",
        "echo '$HOME' $((2 << 1)) ${#HOME} a#b ${steps.1}",
    ],
)
def test_reference_that_is_bare_or_in_double_quotes_is_no_finding(root, command):
    assert found(report_on(root, command=command)) == []


@seeded
@given(st.lists(st.sampled_from([*"'\"`\\$(){}#\n <-aE", "${steps.1}", "<<E", "$(", "$((", "\0"])).map("".join))
def test_no_command_breaks_the_reader_or_gets_an_output_into_its_text(command):
    if not list(misplaced(command)) and "${steps.1}" in command.replace("$${", ""):
        try:
            script, variables = with_variables(command, {1: "OUTPUT"})
        except LookupError:  # a malformed reference, which has a finding of its own
            return
        assert "OUTPUT" not in script
        assert set(variables.values()) <= {"OUTPUT"}


@pytest.mark.parametrize(
    ("args", "field", "code"),
    [
        ({"command": "true", "timeout_seconds": 601}, "timeout_seconds", "invalid_argument"),
        ({"command": "true", "cwd": "../"}, "cwd", "path_traversal"),
        ({"command": "true", "cwd": ".git"}, "cwd", "path_denied"),
        ({"command": "true", "variables": {"LD_PRELOAD": "x"}}, "variables", "invalid_argument"),
        ({"command": "a\0b"}, "command", "invalid_argument"),
        ({"command": "x" * 30_001}, "command", "invalid_argument"),
        ({"command": "x" * 30_001 + " '${steps.1}'"}, "command", "invalid_argument"),
    ],
)
def test_bad_argument_is_a_finding_at_its_field(root, args, field, code):
    assert found(report_on(root, **args)) == [(2, f"args.{field}", code, "deny")]


@pytest.mark.parametrize("value", ["a\0b", "é" * 50_001], ids=["NUL", "long"])
def test_output_that_no_variable_can_hold_is_refused_before_the_command_runs(root, value):
    call = planned(scope_of(root, ALLOWED), "run_command", command="echo ${steps.2}").resolved({2: value})
    assert ["`stdin`" in each.message for each in check_call(call)] == [True]


@pytest.mark.parametrize(
    ("state", "advice"),
    [("missing", "apt install bubblewrap"), ("refused", "bwrap: No permissions"), ("macOS", "needs Linux")],
)
def test_without_a_sandbox_a_command_is_blocked_and_the_planner_is_not_offered_it(root, monkeypatch, state, advice):
    require_sandbox()
    scope = scope_of(root, ALLOWED)

    def is_offered():
        return '"name":"run_command"' in planning_request(Brief("A task"), scope).system

    assert is_offered()
    programs = put(root.parent / "bin", {"bwrap": "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1"})
    (programs / "bwrap").chmod(0o755 if state == "refused" else 0o644)
    (programs / "git").symlink_to(shutil.which("git"))
    if state == "macOS":
        monkeypatch.setattr(sys, "platform", "darwin")
    else:
        monkeypatch.setenv("PATH", str(programs))
    report = check(scope, read(1), step(2, "run_command", command="true"))
    assert found(report) == [(2, "tool", "unknown_tool", "deny")]
    assert advice in report.findings[0].message
    assert not is_offered()


def test_later_steps_may_use_files_that_only_the_command_makes(root):
    require_sandbox()
    report = check(
        scope_of(root, ALLOWED),
        step(1, "list_files"),
        step(2, "run_command", [1], command="mkdir -p reports/new; cat > reports/new/a.md", stdin="Found ${steps.1}"),
        read(3, "reports/new/a.md", [2]),
        step(4, "edit_file", [3], path="reports/new/a.md", old="items", new="files"),
        step(5, "run_command", [4], command="wc a.md", cwd="reports/new"),
    )
    assert found(report) == []
