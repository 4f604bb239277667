"""Rules that ask for the approval of a group, by whatever way a run would get to the guarded files."""

import json

import pytest

from runs.actions.groups import change_groups
from runs.audit.ledger import SYSTEM
from runs.engine.policy.file import parse_policy
from tests.support.helpers import plan, step
from tests.support.inline import Member, refusal, statuses, work
from tests.support.previews import apply_preview, approve_preview, previewed, state_of
from tests.support.sandbox import require_sandbox

INFRA = '[[rules]]\nname = "infra"\nwrites = ["infra/"]\napprovers = "platform"\n'
KEYS = '[[rules]]\nname = "terraform"\nwrites = ["*.tf"]\napprovers = "security"\n'
OPEN = '[paths]\nwrite = ["**"]\n'
WRITE = plan(step(1, "write_file", path="infra/new.tf", content="x"))
REPLACE = plan(step(1, "replace_in_files", old="small", new="large"))
LATE = plan(step(1, "read_file", path="target.txt"), step(2, "write_file", 1, path="${steps.1}", content="x"))

pytestmark = pytest.mark.usefixtures("sound_record")


def in_groups(name, *groups):
    member = Member(name, "operator")
    change_groups(SYSTEM, member.user, add=groups)
    return member


@pytest.fixture
def pat(home, policy):
    policy(tools=OPEN + INFRA)
    (home.workspace / "infra").mkdir()
    (home.workspace / "infra/main.tf").write_text("size = small\n")
    (home.workspace / "sizes.txt").write_text("small\n")
    (home.workspace / "target.txt").write_text("infra/late.tf")
    return in_groups("pat", "platform")


def texts(home):
    return [(home.workspace / name).read_text() for name in ("infra/main.tf", "sizes.txt")]


BEFORE, AFTER = ["size = small\n", "small\n"], ["size = large\n", "large\n"]


@pytest.mark.parametrize(
    "call",
    [
        step(1, "write_file", path="infra/new.tf", content="x"),
        step(1, "write_file", path="docs/../Infra/new.tf", content="x"),
        step(1, "write_file", path="shortcut/new.tf", content="x"),
        step(1, "edit_file", path="infra/main.tf", old="small", new="large"),
        step(1, "delete_file", path="infra/main.tf"),
        step(1, "move_file", path="infra/main.tf", to="main.txt"),
        step(1, "copy_file", path="sizes.txt", to="infra/sizes.txt"),
        step(1, "write_file", path="${item}", content="x") | {"for_each": ["a.txt", "infra/b.txt"]},
    ],
)
def test_a_change_to_guarded_files_waits_for_the_group(call, home, pat, admin):
    (home.workspace / "shortcut").symlink_to("infra")
    run = admin.submit(plan(call))
    assert admin.approve(run)["status"] == "review"
    assert refusal(admin.post(run, "approve", version=1)) == (409, "already_approved")
    assert pat.approve(run)["status"] == "succeeded"
    assert [(e["data"]["for_groups"], e["data"]["awaited_groups"]) for e in pat.events(run, "plan.approved")] == [
        ([], ["platform"]),
        (["platform"], []),
    ]


def test_other_files_and_reading_need_no_group(pat, operator):
    steps = step(1, "read_file", path="infra/main.tf"), step(2, "copy_file", path="infra/main.tf", to="a")
    assert operator.execute(plan(*steps))["status"] == "succeeded"


def test_a_member_counts_towards_the_number_and_only_while_in_the_group(pat, operator, admin, policy):
    policy("approvals = 2", OPEN + INFRA)
    run = operator.submit(WRITE)
    assert pat.approve(run)["status"] == "review"
    change_groups(SYSTEM, pat.user, remove=["platform"])
    assert operator.approve(run)["status"] == "review"
    change_groups(SYSTEM, admin.user, add=["platform"])
    assert admin.approve(run)["status"] == "succeeded"


def test_an_override_does_not_stand_in_for_the_group(pat, admin, policy):
    policy(tools=INFRA)
    run = admin.submit(WRITE)
    assert [each["effect"] for each in admin.approve(run, override="Agreed")["findings"]] == ["override", "approval"]
    assert admin.run(run)["status"] == "review"
    assert pat.approve(run)["status"] == "succeeded"


def test_the_changes_of_a_preview_wait_for_the_group(home, pat, operator):
    run = previewed(operator, REPLACE)
    assert apply_preview(operator, run).run.status == "review"
    assert texts(home) == BEFORE
    assert apply_preview(pat, run).run.status == "succeeded"
    assert texts(home) == AFTER


def test_a_rule_that_is_added_after_the_approval_stops_the_preview(home, pat, operator, policy):
    policy(tools=OPEN)
    run = previewed(operator, REPLACE)
    approve_preview(operator, run)
    policy(tools=OPEN + INFRA)
    work()
    assert (state_of(operator, run).run.status, texts(home)) == ("review", BEFORE)


@pytest.mark.parametrize("for_each", [{}, {"for_each": ["sizes.txt", "infra/*", "*.md"]}])
def test_changes_that_were_approved_unseen_are_confirmed_by_the_group(for_each, home, pat, operator):
    (home.workspace / "a.md").write_text("small")
    picking = {"glob": "${item}"} if for_each else {}
    run = operator.execute(plan(step(1, "replace_in_files", old="small", new="large", **picking) | for_each))
    assert statuses(run) == ["waiting", "waiting"]
    assert (texts(home)[0], (home.workspace / "a.md").read_text()) == (BEFORE[0], "small")
    asked = {"attempt": 2, "decision": "confirm"}
    assert refusal(operator.post(run["id"], "steps/1/decision", **asked)) == (403, "not_in_group")
    assert pat.decide(run["id"], 1, "confirm", attempt=2)["status"] == "succeeded"
    assert (texts(home), (home.workspace / "a.md").read_text()) == (AFTER, "large")


@pytest.mark.parametrize("no_confirm", ["", 'no_confirm = ["write_file"]\n'])
def test_a_late_path_is_confirmed_by_the_group(no_confirm, home, pat, operator, policy):
    policy(tools=no_confirm + OPEN + INFRA)
    run = operator.execute(LATE)["id"]
    assert refusal(operator.post(run, "steps/2/decision", attempt=1, decision="confirm")) == (403, "not_in_group")
    assert not (home.workspace / "infra/late.tf").exists()
    assert pat.decide(run, 2, "confirm")["status"] == "succeeded"


def test_a_late_path_that_a_preview_shows_is_approved_by_the_group(pat, operator):
    run = previewed(operator, LATE)
    assert apply_preview(operator, run).run.status == "review"
    assert apply_preview(pat, run).run.status == "succeeded"


def test_a_step_for_two_groups_is_confirmed_by_each(pat, operator, policy):
    policy(tools=OPEN + INFRA + KEYS)
    run = operator.execute(LATE)["id"]
    assert statuses(pat.decide(run, 2, "confirm")) == ["waiting", "succeeded", "waiting"]
    assert refusal(pat.post(run, "steps/2/decision", attempt=1, decision="confirm")) == (403, "not_in_group")
    assert in_groups("sam", "security").decide(run, 2, "confirm")["status"] == "succeeded"


def test_a_confirmation_from_before_the_rule_does_not_count(pat, operator, policy):
    policy(tools=OPEN)
    run = operator.execute(LATE)["id"]
    operator.post(run, "steps/2/decision", attempt=1, decision="confirm")
    policy(tools=OPEN + INFRA)
    work()
    assert statuses(operator.run(run)) == ["waiting", "succeeded", "waiting"]
    assert pat.decide(run, 2, "confirm", attempt=2)["status"] == "succeeded"


def test_a_revert_of_guarded_files_waits_for_the_group(home, pat, operator):
    run = previewed(pat, REPLACE)
    apply_preview(pat, run)
    revert = operator.act(run, "revert") and operator.call("GET", "/runs")["items"][0]["id"]
    assert apply_preview(operator, revert).run.status == "review"
    assert (apply_preview(pat, revert).run.status, texts(home)) == ("succeeded", BEFORE)


def test_a_call_that_a_group_must_approve_is_not_previewed(pat, operator, policy):
    schema = '{ properties = { path = { pattern = "^docs/" } } }'
    policy(tools=f'[[rules]]\nname = "reads"\ntool = "read_file"\nrequire = {schema}\napprovers = "platform"')
    steps = step(1, "read_file", path="docs/runbook.md"), step(2, "read_file", path="infra/main.tf")
    run = previewed(operator, plan(*steps))
    assert state_of(operator, run).preview.not_tried == {
        2: "A group must approve this call, so it runs after approval."
    }
    assert apply_preview(operator, run).run.status == "review"
    assert apply_preview(pat, run).run.status == "succeeded"


@pytest.mark.slow
def test_what_a_command_changes_is_approved_or_confirmed_by_the_group(home, pat, operator):
    require_sandbox()
    command = plan(step(1, "run_command", command="echo more >> infra/main.tf"))
    run = previewed(operator, command)
    assert apply_preview(operator, run).run.status == "review"
    assert apply_preview(pat, run).run.status == "succeeded"
    run = operator.execute(command)["id"]
    assert refusal(operator.post(run, "steps/1/decision", attempt=2, decision="confirm")) == (403, "not_in_group")
    assert pat.decide(run, 1, "confirm", attempt=2)["status"] == "succeeded"
    assert texts(home)[0] == "size = small\nmore\nmore\n"


@pytest.mark.parametrize("path_args", ["{}", '{ save = ["file"] }'])
@pytest.mark.parametrize(("path", "groups"), [("infra/a", ["platform"]), (".", ["platform"]), ("docs", [])])
def test_someone_elses_tool_is_judged_by_the_file_or_folder_that_it_gets(path_args, path, groups, home, pat, policy):
    (home.data / "tools.json").write_text(json.dumps({"tools": [{"name": "save", "inputSchema": {"type": "object"}}]}))
    policy(tools=f'external = "tools.json"\npath_args = {path_args}\n{OPEN}{INFRA}')
    run = pat.call("POST", "/runs", {"task": "Save", "plan": plan(step(1, "save", file=path)), "execute": False})
    assert [each["group"] for each in run["findings"] if each["effect"] == "approval"] == groups


def test_the_policy_does_not_approve_a_replan_for_the_group(pat, operator, probe, claude, policy):
    policy('replans = "auto_if_read_only"', '[[rules]]\nname = "reads"\ntool = "read_file"\napprovers = "platform"')
    claude.will(plan(step(1, "read_file", path="README.md")))
    run = operator.execute(plan(probe.unmet(1, "hold")))
    assert (run["status"], run["version"]) == ("review", 2)
    assert pat.approve(run["id"])["status"] == "succeeded"


@pytest.mark.parametrize(
    ("rule", "fault"),
    [
        ('writes = ["infra/"]', "needs `approvers`"),
        ('require = {}\neffect = "approval"', "needs `approvers`"),
        ('tool = "wait"', "needs `require`, or `approvers`"),
        ('approvers = "a"\neffect = "warn"', "both `approvers` and `effect`"),
        ('approvers = "a"\nwrites = ["x"]\nrequire = {}', "both `writes` and `require`"),
        ('approvers = "a"\nwrites = []', "no pattern in `writes`"),
        ('approvers = "a"\nwrites = ["./infra"]', "matches nothing"),
        ('approvers = "a, b"', "must be the name of one group"),
        ('approvers = ""', "must be the name of one group"),
        ('approvers = ["a"]', "should be a valid string"),
    ],
)
def test_a_rule_that_would_guard_nothing_is_an_error(rule, fault):
    assert fault in parse_policy(f'[tools]\n[[rules]]\nname = "r"\n{rule}').error
