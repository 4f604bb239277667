"""Files and the policy change between a plan's making and its last step."""

import pytest

from runs.engine.checks.drift import MOST_STOPS
from runs.engine.toolkit.workspace import Workspace
from runs.engine.tools.writing import WriteFile
from runs.models import Version
from tests.support.helpers import plan, step
from tests.support.inline import codes, refusal, statuses, work

pytestmark = pytest.mark.usefixtures("sound_record")
NOTES = "reports/notes.md"
READ = step(1, "read_file", path=NOTES)


def append(id, *depends_on, content="ours\n", path=NOTES):
    return step(id, "write_file", *depends_on, path=path, content=content, mode="append")


def messages_of(run):
    return " ".join(finding["message"] for finding in run["findings"])


@pytest.fixture
def notes(home):
    file = home.workspace / NOTES
    file.parent.mkdir()
    file.write_text("first\n")
    return file


@pytest.fixture
def derived(probe):
    """Step 3 is a side effect that rests on what step 1 reads."""
    return plan(READ, probe.step(2, "hold", 1, note="meanwhile"), probe.step(3, "count", 2))


def test_a_change_before_approval_makes_a_version_that_says_so(operator, probe, notes, derived):
    run = operator.submit(derived)
    notes.write_text("second\n")
    assert refusal(operator.post(run, "approve", version=1)) == (409, "drift")
    newer = operator.run(run)
    assert (newer["version"], Version.objects.get(number=2).origin, codes(newer)) == (2, "drift", ["drift"])
    assert (f"`{NOTES}` was changed" in messages_of(newer), operator.kinds(run, "plan.approved")) == (True, [])
    assert operator.approve(run)["steps"][0]["output"] == "second\n"


def test_a_change_after_approval_stops_the_first_step(operator, probe, notes, derived):
    run = operator.start(derived)
    notes.unlink()
    work()
    assert statuses(operator.run(run)) == ["review", "pending", "pending", "pending"]
    assert operator.events(run, "plan.drifted")[0]["data"]["cause"]["files"][0]["how"] == "deleted"


def test_a_change_under_a_finished_step_stops_what_derives_from_it(operator, probe, notes, derived, meanwhile):
    meanwhile(lambda: notes.write_text("second\n"))
    run = operator.execute(derived)
    assert (statuses(run), run["replans"]) == (["review", "succeeded", "succeeded", "pending"], 0)
    assert "Step 1 read it before that" in messages_of(run)
    assert (operator.approve(run["id"])["status"], probe.calls) == ("succeeded", ["meanwhile", "3"])


def test_a_file_that_only_an_output_named_is_watched_too(operator, probe, notes, meanwhile):
    meanwhile(lambda: notes.write_text("second\n"))
    named = [probe.step(1, "hold", note=NOTES), step(2, "read_file", path="${steps.1}")]
    run = operator.execute(plan(*named, probe.step(3, "hold", 2, note="meanwhile"), probe.step(4, "count", 3)))
    assert (run["status"], "Step 2 read it" in messages_of(run)) == ("review", True)


@pytest.mark.parametrize("pause", [[], ["wait"]])
def test_a_target_that_an_output_named_for_reading_is_watched_too(operator, probe, policy, notes, meanwhile, pause):
    """With the pause, another job takes over after the read."""
    policy(tools=f"confirm = {pause}")
    meanwhile(lambda: notes.write_text("second\n"))
    named = [probe.step(1, "hold", note=NOTES), step(2, "read_file", path="${steps.1}"), step(3, "wait", 2, seconds=0)]
    run = operator.execute(
        plan(*named, probe.step(4, "hold", 3, note="meanwhile"), probe.step(5, "count", 4), append(6, 5))
    )
    run = operator.decide(run["id"], 3, "confirm") if pause else run
    assert (run["status"], probe.calls[-1]) == ("review", "meanwhile")


def test_a_file_that_nothing_remaining_rests_on_may_change(operator, probe, policy, notes, meanwhile):
    policy("max_parallel = 1")
    meanwhile(lambda: notes.write_text("second\n"))
    run = operator.execute(plan(READ, probe.step(2, "hold", note="meanwhile"), probe.step(3, "count", 2)))
    assert (run["status"], run["version"]) == ("succeeded", 1)


def test_the_runs_own_writes_are_no_drift(operator, probe, notes):
    again = step(4, "read_file", 3, path=NOTES)
    run = operator.execute(plan(READ, append(2, 1), append(3, 2, content="more\n"), again, probe.step(5, "count", 4)))
    assert (run["status"], run["version"], run["result"]) == ("succeeded", 1, "first\nours\nmore\n")


def test_a_change_just_after_the_runs_own_write_is_not_taken_for_its_own(operator, notes, monkeypatch):
    real = Workspace.put

    def write_and_be_overwritten(self, path, file, **options):
        real(self, path, file, **options)
        notes.write_text("theirs\n")

    monkeypatch.setattr(Workspace, "put", write_and_be_overwritten)
    run = operator.execute(plan(append(1), append(2, 1, content="more\n")))
    assert statuses(run) == ["waiting", "succeeded", "waiting"]


def test_a_volatile_file_may_change(operator, policy, notes, derived, meanwhile):
    policy(tools='[paths]\nvolatile = ["notes.md"]')
    meanwhile(lambda: notes.write_text("second\n"))
    run = operator.execute(derived)
    assert (run["status"], run["version"], operator.kinds(run["id"], "drift")) == ("succeeded", 1, [])


def test_with_no_side_effect_to_come_a_change_only_warns_and_once(operator, probe, notes, meanwhile):
    meanwhile(lambda: notes.write_text("third\n"))
    run = operator.submit(plan(READ, probe.step(2, "hold", 1, note="meanwhile"), probe.step(3, "hold", 2)))
    notes.write_text("second\n")
    ended = operator.approve(run)
    assert (ended["status"], ended["version"], codes(ended)) == ("succeeded", 1, ["drift"])
    assert len([kind for kind in operator.kinds(run) if "drift" in kind]) == 1


def test_a_file_that_keeps_changing_does_not_loop(operator, notes, derived, meanwhile):
    meanwhile(lambda: notes.write_text("and again\n"))
    run = operator.submit(derived)
    for version in range(1, MOST_STOPS + 1):
        notes.write_text(f"{version}\n")
        assert refusal(operator.post(run, "approve", version=version)) == (409, "drift")
    assert "keeps changing" in messages_of(operator.run(run))
    notes.write_text("again\n")
    assert operator.approve(run)["status"] == "waiting"
    assert operator.decide(run, 3, "confirm")["status"] == "succeeded"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("top", "tools", "code"),
    [
        ("", 'deny = ["count"]', "tool_not_allowed"),
        ("max_steps = 2", "", "too_many_steps"),
        ("oops", "", "policy_error"),
    ],
)
def test_a_policy_that_now_forbids_a_step_sends_the_run_back(
    operator, probe, policy, notes, derived, meanwhile, top, tools, code
):
    meanwhile(lambda: policy(top, tools))
    run = operator.execute(derived)
    assert (statuses(run), codes(run)) == (["review", "succeeded", "succeeded", "pending"], [code])
    assert operator.events(run["id"], "plan.drifted")[0]["data"]["trigger"] == "policy"
    policy()
    assert (operator.approve(run["id"])["status"], probe.calls) == ("succeeded", ["meanwhile", "3"])


def test_a_source_that_the_policy_no_longer_lists_sends_the_run_back(operator, policy):
    policy(tools='[sources]\ndocs = "docs/"')
    run = operator.start(plan(step(1, "search", query="deploy", source="docs")))
    policy()
    work()
    assert (operator.run(run)["replans"], Version.objects.get(number=2).origin) == (0, "drift")


def test_a_policy_that_forbids_only_finished_steps_lets_the_run_go_on(operator, policy, notes, derived, meanwhile):
    meanwhile(lambda: policy(tools='deny = ["read_file"]'))
    assert operator.execute(derived)["status"] == "succeeded"


def test_a_file_that_the_policy_hid_is_watched_from_its_approval_on(operator, policy, notes, derived, meanwhile):
    meanwhile(lambda: notes.write_text("second\n"))
    policy("oops")
    run = operator.submit(derived)
    policy()
    assert statuses(operator.approve(run)) == ["review", "succeeded", "succeeded", "pending"]


def test_a_change_while_the_policy_hides_the_file_still_shows(operator, policy, notes, derived, meanwhile):
    meanwhile(lambda: policy("max_steps = 2", '[paths]\ndeny = ["notes.md"]'))
    run = operator.execute(derived)["id"]
    notes.write_text("second\n")
    policy()
    assert refusal(operator.post(run, "approve", version=2)) == (409, "drift")


def test_a_write_whose_target_changed_asks_again_in_place_of_drift(operator, notes):
    run = operator.submit(plan(READ, append(2, 1)))
    notes.write_text("theirs\n")
    asking = operator.approve(run)
    assert (statuses(asking), asking["version"]) == (["waiting", "succeeded", "waiting"], 1)
    notes.write_text("theirs again\n")
    assert operator.decide(run, 2, "confirm")["steps"][1]["attempt"] == 2
    assert operator.decide(run, 2, "confirm", attempt=2)["status"] == "succeeded"
    assert notes.read_text() == "theirs again\nours\n"


def test_a_write_asks_again_when_another_run_changed_its_target(operator, notes):
    slower = operator.submit(plan(append(1)))
    operator.execute(plan(append(1, content="theirs\n")))
    assert (statuses(operator.approve(slower)), notes.read_text()) == (["waiting", "waiting"], "first\ntheirs\n")
    assert "has changed since" in operator.events(slower, "step.waiting")[0]["data"]["call"]["reasons"][0]


def test_a_write_that_will_ask_does_not_cover_another_side_effect(operator, probe, notes, derived, meanwhile):
    meanwhile(lambda: notes.write_text("second\n"))
    run = operator.execute(plan(*derived["steps"], append(4, 3)))
    assert (run["status"], probe.calls) == ("review", ["meanwhile"])


@pytest.fixture
def lost_race(notes, monkeypatch):
    """Someone else writes the notes between a write's check and its move."""
    real = WriteFile.change

    def change(self, args, workspace):
        made = real(self, args, workspace)
        if workspace.expected:
            notes.write_text("theirs\n")
        return made

    monkeypatch.setattr(WriteFile, "change", change)


@pytest.mark.parametrize(("content", "status"), [("ours\n", "waiting"), ("${steps.1}", "review")])
def test_a_write_that_loses_a_race_overwrites_nothing(operator, policy, notes, lost_race, content, status):
    policy(tools='no_confirm = ["write_file"]')
    run = operator.execute(plan(READ, step(2, "write_file", 1, path=NOTES, content=content)))
    assert (run["status"], notes.read_text()) == (status, "theirs\n")


@pytest.mark.parametrize(("decision", "text"), [("done", "first\nours\n"), ("retry", "first\nours\nours\n")])
def test_settling_an_unknown_write_makes_its_target_the_runs_own(operator, probe, notes, monkeypatch, decision, text):
    real = WriteFile.run

    async def write_and_break(self, args, context):
        await real(self, args, context)
        raise ConnectionResetError

    with monkeypatch.context() as patch:
        patch.setattr(WriteFile, "run", write_and_break)
        patch.setattr(WriteFile, "contained", False)  # it writes for itself, as an MCP server does
        run = operator.execute(plan(READ, append(2, 1), probe.step(3, "count", 2)))
    assert statuses(run) == ["waiting", "succeeded", "unknown", "pending"]
    ended = operator.decide(run["id"], 2, decision)
    assert (ended["status"], ended["version"], notes.read_text()) == ("succeeded", 1, text)


def test_an_edit_does_not_hide_a_change_under_a_finished_step(operator, probe, policy, notes):
    policy(tools='confirm = ["count"]')
    run = operator.execute(plan(READ, probe.step(2, "count", 1)))["id"]
    operator.call("POST", f"/runs/{run}/pause")
    notes.write_text("second\n")
    operator.edit(run, plan(READ, probe.step(2, "count", 1, note="edited")))
    assert refusal(operator.post(run, "approve", version=2)) == (409, "drift")


def test_an_edit_of_a_drift_version_still_shows_the_change(operator, requester, probe, notes, derived, meanwhile):
    meanwhile(lambda: notes.write_text("second\n"))
    run = operator.approve(requester.submit(derived))["id"]
    edited = requester.edit(run, plan(*derived["steps"][:2], probe.step(4, "count", 2))).json()
    assert [(f["step"], f["code"]) for f in edited["findings"]] == [(4, "drift")]
    assert operator.approve(run)["status"] == "succeeded"


def test_a_replan_does_not_hide_a_change_under_a_finished_step(operator, probe, notes, meanwhile):
    meanwhile(lambda: notes.write_text("second\n"))
    run = operator.execute(plan(READ, probe.unmet(2, "hold", 1, note="meanwhile"), probe.step(3, "count", 2)))
    assert refusal(operator.post(run["id"], "approve", version=2)) == (409, "drift")
