import pytest

from tests.support.helpers import plan, step
from tests.support.inline import codes, statuses, work

pytestmark = pytest.mark.usefixtures("sound_record")
FAILING = step(1, "read_file", path="README.md", start_line=999)
WRITE = step(2, "write_file", 1, path="reports/b.md", content="Ours")
AUTO = 'replans = "auto_if_read_only"'


def test_a_new_version_does_not_hide_that_a_writes_target_changed(operator, home):
    run = operator.submit(plan(step(1, "read_file", path="README.md"), WRITE))
    (home.workspace / "reports").mkdir()
    (home.workspace / "reports/b.md").write_text("A colleague's")
    edited = plan(step(1, "read_file", path="src/llm.py"), WRITE)
    operator.call("PUT", f"/runs/{run}/plan", {"version": 1, "plan": edited})
    assert statuses(operator.act(run, "approve", version=2)) == ["waiting", "succeeded", "waiting"]
    assert (home.workspace / "reports/b.md").read_text() == "A colleague's"


def test_a_file_that_keeps_changing_is_still_not_overwritten_unasked(operator, home, policy):
    policy(tools='no_confirm = ["write_file"]\nconfirm = ["wait"]\n[paths]\nwrite = ["**"]')
    target = home.workspace / "README.md"
    write = step(3, "write_file", 2, path="README.md", content="${steps.1}")
    run = operator.submit(plan(step(1, "read_file", path="README.md"), step(2, "wait", 1, seconds=0), write))
    for version in (1, 2):
        target.write_text(f"Save {version}")
        assert operator.post(run, "approve", version=version).status_code == 409
    operator.act(run, "approve", version=3)
    target.write_text("The last save")
    assert statuses(operator.decide(run, 2, "confirm")) == ["waiting", "succeeded", "succeeded", "waiting"]
    assert target.read_text() == "The last save"


def test_the_policy_does_not_approve_giving_up_a_write(operator, claude, policy):
    policy(AUTO)
    claude.will(plan(step(3, "read_file", path="README.md")))
    run = operator.execute(plan(FAILING, WRITE))
    assert (run["status"], run["replans"]) == ("review", 1)


def test_another_spelling_of_a_removed_path_is_a_reversal(operator, claude, policy):
    policy(AUTO)
    run = operator.submit(plan(FAILING, step(2, "read_file", path="src/config.py")))
    operator.call("PUT", f"/runs/{run}/plan", {"version": 1, "plan": plan(FAILING)})
    claude.will(plan(step(3, "read_file", path="./src/config.py")))
    assert operator.act(run, "approve", version=2)["status"] == "review"
    assert "undoes an edit by operator" in operator.pages.get(f"/runs/{run}").text


def test_a_long_wait_does_not_hold_up_a_replan(operator):
    run = operator.execute(plan(FAILING, step(2, "wait", seconds=3600)))
    assert (statuses(run), run["replans"]) == (["review", "pending", "pending"], 1)


def test_a_write_that_missed_its_expectation_stays_in_sight(operator, claude):
    claude.will(plan(step(3, "read_file", path="README.md")))
    run = operator.execute(plan(WRITE | {"depends_on": [], "expect": {"contains": "never"}}))
    assert [(each["id"], each["output"]["path"]) for each in run["replaced_steps"]] == [(2, "reports/b.md")]
    assert "Changed by step 2" in operator.pages.get(f"/runs/{run['id']}").text


def test_a_reference_to_a_step_marked_done_is_found_before_approval(operator, probe, monkeypatch):
    monkeypatch.setattr("tests.support.tools.Count.timeout", 0.01)
    later = step(2, "synthesize", instruction="${steps.1}")
    run = operator.start(plan(probe.step(1, "count", held=True), later))
    work()
    run = operator.decide(run, 1, "done")
    assert (run["status"], codes(run)) == ("review", ["bad_reference"])
