"""Files are hashed and diffed, and plans are checked, before a run is locked, and nothing slips through meanwhile."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from runs.actions import versions
from runs.actions.versions import CheckedPlan
from runs.engine.checks import plan as plan_check
from runs.engine.toolkit.workspace import Workspace
from runs.engine.tools import writing
from runs.engine.tools.writing import WriteFile
from tests.support.helpers import plan, step
from tests.support.inline import Member, refusal, statuses, work
from tests.support.messages import Fail, as_model_writes, say

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("sound_record")]
NOTES = "reports/notes.md"
READ = step(1, "read_file", path=NOTES)


def append(id, *depends_on):
    return step(id, "write_file", *depends_on, path=NOTES, content="ours\n", mode="append")


@pytest.fixture(autouse=True)
def _no_slow_work_in_a_transaction(monkeypatch):
    """Every use of a file in the workspace begins with `parent` or `kind`."""
    outside, inside = [], []

    def watch(owner, name):
        real = getattr(owner, name)

        def watched(*args, **options):
            (inside if connection.in_atomic_block else outside).append(name)
            return real(*args, **options)

        monkeypatch.setattr(owner, name, watched)

    watch(Workspace, "parent")
    watch(Workspace, "kind")
    watch(writing, "text_diff")
    watch(versions, "diff_plans")
    watch(plan_check, "_check")
    yield
    assert (inside, {"parent", "_check"} <= set(outside)) == ([], True)


@pytest.fixture(autouse=True)
def notes(home):
    file = home.workspace / NOTES
    file.parent.mkdir()
    file.write_text("first\n")
    return file


@pytest.fixture
def while_hashing(monkeypatch):
    """Has another thread do something, once, just after the next file has been hashed."""

    def arrange(happen):
        real, to_do = Workspace.state, [happen]

        def in_own_connection(action):
            try:
                action()
            finally:
                connection.close()

        def state(self, path):
            found = real(self, path)
            if to_do:
                with ThreadPoolExecutor(1) as pool:
                    pool.submit(in_own_connection, to_do.pop()).result()
            return found

        monkeypatch.setattr(Workspace, "state", state)

    return arrange


def test_submitting_editing_approving_and_running(operator, notes):
    run = operator.submit(plan(READ))
    assert operator.edit(run, plan(READ, append(2, 1))).status_code == 200
    assert (operator.approve(run)["status"], notes.read_text()) == ("succeeded", "first\nours\n")


def test_approving_a_file_that_the_policy_had_hidden(operator, policy, notes):
    policy(tools='[paths]\ndeny = ["reports/**"]')
    run = operator.submit(plan(READ))
    policy()
    assert operator.approve(run)["result"] == "first\n"
    assert list(operator.events(run, "plan.approved")[0]["data"]["files"]) == [NOTES]


def test_an_approval_that_finds_a_changed_file(operator, probe, notes):
    run = operator.submit(plan(READ, probe.step(2, "count", 1)))
    notes.write_text("second\n")
    assert refusal(operator.post(run, "approve", version=1)) == (409, "drift")
    assert operator.approve(run)["status"] == "succeeded"


def test_a_run_that_goes_stale_under_way(operator, probe, notes, meanwhile):
    meanwhile(lambda: notes.write_text("second\n"))
    run = operator.execute(plan(READ, probe.step(2, "hold", 1, note="meanwhile"), probe.step(3, "count", 2)))
    assert (statuses(run), run["version"]) == (["review", "succeeded", "succeeded", "pending"], 2)


def test_a_failure_while_the_policy_is_broken(operator, probe, home, meanwhile):
    meanwhile(lambda: home.policy.write_text("[tools"))
    run = operator.execute(plan(READ, probe.unmet(2, "hold", 1, note="meanwhile")))
    assert (run["status"], operator.events(run["id"], "plan.drifted")[0]["data"]["trigger"]) == ("review", "policy")


def test_a_replan_that_the_policy_approves(operator, probe, claude, policy):
    policy('replans = "auto_if_read_only"')
    claude.will(plan(READ))
    assert operator.execute(plan(probe.unmet(1, "hold")))["result"] == "first\n"


def test_a_replan_that_only_copies_because_the_model_failed(operator, claude):
    claude.will(Fail(400))
    run = operator.execute(plan(READ | {"expect": {"contains": "never"}}))
    assert (statuses(run), run["replans"]) == (["review", "pending"], 1)


def test_settling_a_write_whose_outcome_is_unknown(operator, monkeypatch):
    async def break_off(*_):
        raise ConnectionResetError

    monkeypatch.setattr(WriteFile, "run", break_off)
    monkeypatch.setattr(WriteFile, "contained", False)  # it writes for itself, as an MCP server does
    run = operator.execute(plan(append(1)))
    assert statuses(run) == ["waiting", "unknown"]
    assert operator.decide(run["id"], 1, "done")["status"] == "succeeded"
    assert list(operator.events(run["id"], "step.settled")[0]["data"]["files"]) == [NOTES]


def test_an_edit_while_an_approval_is_prepared_refuses_the_approval(operator, admin, while_hashing):
    run = operator.submit(plan(READ))
    while_hashing(lambda: admin.edit(run, plan(READ, append(2, 1))))
    assert refusal(operator.post(run, "approve", version=1)) == (409, "stale_version")
    assert operator.kinds(run, "plan.approved") == []


def test_a_policy_that_tightens_while_an_approval_is_prepared_blocks_it(operator, policy, while_hashing):
    run = operator.submit(plan(READ))
    while_hashing(lambda: policy(tools='deny = ["read_file"]'))
    assert refusal(operator.post(run, "approve", version=1)) == (422, "blocked")


def test_an_approval_while_another_is_prepared_counts_too(operator, policy, while_hashing):
    policy("approvals = 2")
    run, second = operator.submit(plan(READ)), Member("second", "operator")
    while_hashing(lambda: second.call("POST", f"/runs/{run}/approve", {"version": 1}))
    assert sorted(operator.approve(run)["approvals"]["approved_by"]) == ["operator", "second"]


def test_a_step_that_is_skipped_while_an_edit_is_checked_stays_locked(operator, admin, probe, policy, while_hashing):
    policy(tools='confirm = ["count"]')
    run = operator.execute(plan(READ, probe.step(2, "count", 1)))["id"]
    operator.act(run, "pause")
    while_hashing(lambda: admin.call("POST", f"/runs/{run}/steps/2/decision", {"attempt": 1, "decision": "skip"}))
    edit = {"version": 1, "plan": plan(READ, probe.step(2, "count", 1, note="other"))}
    assert refusal(operator.request("PUT", f"/runs/{run}/plan", edit)) == (409, "locked_step")


def test_a_run_that_is_cancelled_while_its_next_version_is_prepared_stays_cancelled(
    operator, probe, notes, monkeypatch, while_hashing
):
    run = operator.start(plan(READ, probe.step(2, "count", 1)))
    notes.write_text("second\n")
    real = CheckedPlan.of

    def cancel_meanwhile(*args):
        while_hashing(lambda: operator.call("POST", f"/runs/{run}/cancel"))
        return real(*args)

    monkeypatch.setattr(CheckedPlan, "of", cancel_meanwhile)
    work()
    assert (operator.run(run)["status"], operator.run(run)["version"], probe.calls) == ("cancelled", 1, [])


def test_a_replan_that_was_checked_under_an_older_policy_waits_for_a_person(operator, probe, claude, policy):
    auto = 'replans = "auto_if_read_only"'
    policy(auto)

    def tighten(_):
        policy(auto, 'deny = ["read_file"]')
        return say(as_model_writes(plan(READ)))

    claude.otherwise = tighten
    run = operator.execute(plan(probe.unmet(1, "hold")))
    assert (run["status"], len(operator.kinds(run["id"], "plan.approved"))) == ("review", 1)
