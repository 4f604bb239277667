import json

import pytest

from runs.engine.checks.plan import check_plan
from runs.engine.plans.reader import read_plan
from tests.engine.helpers import REPO, check_command, put, read, scope_of, step

pytestmark = pytest.mark.slow
FILES = {path.name: path for path in [*REPO.glob("tests/cases/plans/*"), *REPO.glob("benchmarks/plans/bench-*")]}
SOURCES = '[tools]\n[sources]\ndocs = "docs/"\n'
BENCH = "max_steps = 200\nmax_parallel = 16\n[tools]\n"
CASES = {
    "good.json": (None, 0, []),
    "fenced.txt": (None, 0, []),
    "purpose-and-path.json": (None, 0, []),
    "two-sources.json": (SOURCES, 0, []),
    "late-arguments.json": (None, 0, [(2, "args.content", "late_arguments")]),
    "secret.json": (None, 1, [(2, "args.path", "path_denied")]),
    "traversal.json": (None, 1, [(1, "args.path", "path_traversal"), (2, "args.path", "path_traversal")]),
    "same-file-twice.json": (None, 1, [(2, "args", "duplicate_step")]),
    "cycle.json": (None, 1, [(1, "depends_on", "cycle"), (2, "depends_on", "cycle")]),
    "placeholder.json": (None, 1, [(2, "args.content", "placeholder")]),
    "empty.json": (None, 1, [(None, "steps", "invalid_plan")]),
    "bench-chain100.json": (BENCH, 0, []),
    "bench-fan16.json": (BENCH, 0, []),
    "bench-uneven37.json": (BENCH, 0, []),
}


def case(name):
    return read_plan(FILES[name].read_bytes())


def given(*steps):
    return json.dumps(steps).encode()


@pytest.mark.parametrize("name", CASES)
def test_each_case_gets_its_listed_result(root, name):
    policy, status, findings = CASES[name]
    flags = ["--policy", put(root.parent, {"policy.toml": policy}) / "policy.toml"] if policy else []
    code, out, err = check_command(root, FILES[name], "--json", *flags)
    assert (code, err) == (status, "")
    assert [(f["step"], f["field"], f["code"]) for f in json.loads(out)["findings"]] == findings
    assert json.loads(out)["plan"] == case(name).data()


def test_no_case_is_left_out():
    assert {name for name in FILES if not name.endswith(".md")} == CASES.keys()  # Markdown has tests of its own


def test_cases_read_as_listed():
    assert case("fenced.txt").hash == case("good.json").hash
    assert [each.tool for each in case("purpose-and-path.json").steps] == ["read_file", "read_file"]
    assert case("late-arguments.json").by_id[2].depends_on == (1,)


def test_placeholder_case_suggests_the_reference(root):
    assert "${steps.1}" in check_plan(case("placeholder.json"), scope_of(root)).findings[0].message


def test_reads_standard_input_and_makes_no_data_folder(root):
    assert check_command(root, "-", stdin=given(read(1))) == (0, "Approvable: 1 step.\n", "")
    assert [path.name for path in root.parent.iterdir()] == ["workspace"]


def test_workspace_flag_replaces_the_current_folder(root):
    code, out, _ = check_command(root, "-", "--workspace", "src", stdin=given(read(1, "llm.py"), read(2)))
    assert code == 1
    assert out.startswith("step 2, args.path: deny (missing_file)")
    assert out.endswith("Blocked.\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-"], "standard input: The JSON is cut off at line 1"),
        (["absent.json"], "absent.json cannot be read"),
        (["-", "--workspace", "absent"], "The workspace absent is not a folder"),
        (["-", "--tools", "src/llm.py"], "src/llm.py cannot be used"),
    ],
)
def test_unreadable_input_exits_2_with_its_cause(root, arguments, cause):
    code, out, err = check_command(root, *arguments, stdin=b'{"steps": [')
    assert (code, out) == (2, "")
    assert cause in err


def test_broken_policy_blocks_and_names_its_line(root):
    put(root, {"policy.toml": "[tools]\nalow = []\n"})
    code, out, _ = check_command(root, "-", "--policy", "policy.toml", stdin=given(read(1)))
    assert code == 1
    assert "(policy_error)" in out
    assert "line 2" in out


def test_tools_flag_adds_tools_that_the_policy_still_judges(root):
    put(root, {"tools.json": json.dumps({"tools": [{"name": "git_log", "inputSchema": {"type": "object"}}]})})
    code, out, _ = check_command(root, "-", "--tools", "tools.json", stdin=given(step(1, "git_log")))
    assert code == 1
    assert "override (tool_not_allowed)" in out
    assert out.endswith("Blocked, unless an admin overrides it.\n")


def test_command_denies_a_data_folder_inside_the_workspace(root):
    put(root, {"state/agentui.sqlite3": "rows"})
    plan = given(read(1, "state/agentui.sqlite3"))
    code, out, _ = check_command(root, "-", stdin=plan, AGENTUI_DATA=str(root / "state"))
    assert code == 1
    assert "deny (path_denied)" in out


def test_output_is_safe_for_any_terminal(root):
    code, out, err = check_command(root, "-", stdin=given(read(1, "设置\x1b[2J")), PYTHONIOENCODING="ascii")
    assert (code, err) == (1, "")
    assert r"\u8bbe\u7f6e\x1b[2J" in out
