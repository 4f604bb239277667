"""What a loop keeps, asks about and runs again after a failure, a crash, an edit or a replan."""

from unittest.mock import patch

import pytest

from runs.actions.leases import Lease, LeaseLost
from runs.engine.toolkit.errors import ToolError
from runs.engine.tools.whole_files import MoveFile
from runs.engine.tools.writing import WriteFile
from runs.worker.looping import Loop
from tests.integration.test_applying import die_after, take_over
from tests.integration.test_restoring import restore
from tests.support.helpers import plan, step
from tests.support.inline import refusal, statuses, work
from tests.support.loops import LISTING, NAMES, NO_C, counting, counting_files, decide_item, items, loop
from tests.support.previews import apply_preview, ask_for_preview
from tests.support.sandbox import require_sandbox
from tests.support.site import Page, Site
from tests.support.tools import Count

pytestmark = pytest.mark.usefixtures("sound_record")


def test_finished_items_survive_a_failure_and_a_replan(operator, probe, policy, failing):
    policy("max_parallel = 1")
    failing["c"] = ToolError("No luck.")
    run = operator.execute(plan(counting(probe, 1, ["a", "b", "c", "d"])))
    assert run["replaced_steps"][0]["error"].startswith("Item 3 of 4 failed. No luck. 2 items had finished")
    assert operator.edit(run["id"], plan(counting(probe, 2, ["d", "a", "c", "a", "b"]))).status_code == 200
    run = operator.approve(run["id"])
    assert (run["status"], run["steps"][0]["output"]) == ("succeeded", ["d", "a", "c", "a", "b"])
    assert probe.calls == ["a", "b", "d", "c", "a"]
    assert [item["kept"] for item in run["steps"][0]["items"]] == [False, True, False, False, True]


def test_a_plain_step_that_repeats_a_finished_item_asks_first(operator, probe, policy, failing):
    policy("max_parallel = 1")
    failing["b"] = ToolError("No luck.")
    run = operator.execute(plan(counting(probe, 1, ["a", "b"])))["id"]
    operator.edit(run, plan(probe.step(2, "count", note="a")))
    assert (operator.approve(run)["status"], probe.calls) == ("waiting", ["a"])


def test_a_read_is_retried_by_itself_after_a_temporary_error(operator, probe, failing):
    failing["b"] = ToolError("Busy.", retryable=True)
    run = operator.execute(plan(counting(probe, 1, ["a", "b"], tool="hold")))
    assert (run["steps"][0]["output"], sorted(probe.calls)) == (["a", "b"], ["a", "b"])


@pytest.mark.parametrize(
    ("decision", "output", "outcome"), [("done", None, "done"), ("retry", "b", "done"), ("skip", None, "partly_done")]
)
def test_a_person_decides_about_an_unknown_item_alone(operator, probe, failing, decision, output, outcome):
    failing["b"] = ConnectionResetError()
    run = operator.execute(plan(counting(probe, 1, ["a", "b", "c"]), probe.step(2, "hold", 1)))
    assert (statuses(run), items(run, 0)) == (["waiting", "unknown", "pending"], ["succeeded", "unknown", "succeeded"])
    for wrong in ({}, {"item": 1}, {"item": 9}):
        answer = operator.post(run["id"], "steps/1/decision", attempt=1, decision=decision, **wrong)
        assert refusal(answer) == (409, "wrong_state")
    run = decide_item(operator, run["id"], 1, 2, decision)
    assert (statuses(run), run["steps"][0]["output"]) == (["succeeded"] * 3, ["a", output, "c"])
    assert (sorted(probe.calls), run["outcome"]) == (sorted(["2", "a", "c", *filter(None, [output])]), outcome)


def test_after_a_failure_a_preview_does_not_move_again_what_was_moved(operator, probe, policy, folder):
    policy("max_parallel = 1", 'no_confirm = ["*"]')
    (folder.parent / "out").mkdir()
    (folder.parent / "out/b.txt").write_text("in the way")
    moving = loop(step(2, "move_file", path="${item.path}", to="reports/out/${item.name}"), "${steps.1.items}")
    run = operator.execute(plan(LISTING, moving))["id"]
    (folder.parent / "out/b.txt").unlink()
    assert ask_for_preview(operator, run).preview.changes.paths == [
        f"reports/{place}/{name}" for place in ("in", "out") for name in NAMES[1:]
    ]
    assert apply_preview(operator, run).run.status == "succeeded"
    assert [each["to"] for each in operator.run(run)["steps"][1]["output"]] == [f"reports/out/{n}" for n in NAMES]


@pytest.mark.parametrize("written", [0, 1])
def test_after_a_crash_a_loop_of_appends_is_completed_with_no_person(operator, probe, folder, monkeypatch, written):
    appending = step(1, "write_file", path="reports/in/log", content="${item}", mode="append")
    run = operator.start(plan(loop(appending, ["x", "y", "x"])))
    die_after(written, run, monkeypatch)
    take_over(run)
    assert (operator.run(run)["status"], (folder / "log").read_text()) == ("succeeded", "xyx")


def test_an_edit_of_a_paused_loop_keeps_what_was_done_and_skipped(operator, probe, failing):
    failing["b"] = ConnectionResetError()
    run = operator.execute(plan(counting(probe, 1, ["a", "b"])))["id"]
    operator.act(run, "pause")
    longer = plan(counting(probe, 1, ["c", "b", "a"]))
    assert refusal(operator.edit(run, longer)) == (409, "wrong_state")
    decide_item(operator, run, 1, 2, "skip")
    assert operator.edit(run, longer).status_code == 200
    ended = operator.approve(run)
    assert (ended["steps"][0]["output"], ended["outcome"], probe.calls) == (["c", None, "a"], "partly_done", ["a", "c"])


def test_an_item_of_a_cancelled_run_can_still_be_settled(operator, probe, failing):
    failing["a"] = ConnectionResetError()
    run = operator.execute(plan(counting(probe, 1, ["a"])))["id"]
    operator.act(run, "cancel")
    ended = decide_item(operator, run, 1, 1, "done")
    assert (statuses(ended), items(ended)) == (["cancelled", "cancelled"], ["succeeded"])


def test_after_a_restore_the_rest_of_a_loop_is_in_doubt_and_is_confirmed_again(operator, probe, folder, failing):
    failing["reports/in/b.txt"] = ConnectionResetError()
    run = operator.decide(operator.execute(plan(LISTING, counting_files(probe)))["id"], 2, "confirm")["id"]
    restore()
    operator.act(run, "resume")
    assert statuses(decide_item(operator, run, 2, 2, "retry")) == ["waiting", "succeeded", "unknown"]
    assert statuses(operator.decide(run, 2, "retry", attempt=2)) == ["waiting", "succeeded", "waiting"]
    assert operator.decide(run, 2, "confirm", attempt=3)["status"] == "succeeded"
    assert sorted(probe.calls) == [f"reports/in/{name}" for name in NAMES]


def test_a_replan_is_not_blocked_by_the_files_that_its_kept_items_have_moved(operator, probe, policy, folder):
    policy("max_parallel = 1")
    moving = loop(step(1, "move_file", path="reports/in/${item}", to="reports/out/${item}"), NAMES)
    with patch.object(MoveFile, "change", autospec=True, side_effect=moving_only_a):
        run = operator.execute(plan(moving))
    assert (run["status"], run["findings"], (folder / "a.txt").exists()) == ("review", [], False)
    assert len(operator.approve(run["id"])["changes"]) == 3


def moving_only_a(tool, args, workspace, real=MoveFile.change):
    if not args.path.endswith("a.txt"):
        raise ToolError("No luck.")
    return real(tool, args, workspace)


@pytest.fixture
def crashed(operator, probe, policy, meanwhile, monkeypatch):
    """A run whose worker has died in the second of three items."""

    def dead(*_):
        raise LeaseLost

    policy("max_parallel = 1")
    run = operator.start(plan(counting(probe, 1, ["a", "meanwhile", "c"])))
    with monkeypatch.context() as dying:
        meanwhile(lambda: dying.setattr(Lease, "change", dead))
        work()
    meanwhile(list)
    return run


def test_promise_4_an_unknown_item_is_settled_before_its_plan_goes_back_to_review(operator, probe, policy, crashed):
    policy("max_parallel = 1", NO_C)
    take_over(crashed)
    assert statuses(operator.run(crashed)) == ["waiting", "unknown"]
    assert decide_item(operator, crashed, 1, 2, "done")["status"] == "review"
    policy("max_parallel = 1")
    assert (operator.approve(crashed)["status"], probe.calls) == ("succeeded", ["a", "meanwhile", "c"])


def test_a_loop_with_an_unknown_item_and_a_refused_one_fails_once_it_is_settled(
    operator, probe, policy, meanwhile, failing
):
    limits = "max_parallel = 1\nmax_replans = 0"
    policy(limits)
    failing["a"] = ConnectionResetError()
    meanwhile(lambda: policy(limits, NO_C))
    run = operator.execute(plan(counting(probe, 1, ["a", "meanwhile", "c"])))
    assert items(run) == ["unknown", "succeeded", "failed"]
    policy(limits)
    run = decide_item(operator, run["id"], 1, 1, "done")
    assert (run["status"], probe.calls) == ("failed", ["meanwhile"])
    assert "Item 3 of 3 failed" in run["error"]


def test_an_item_that_is_settled_just_as_its_loop_stops_lets_the_loop_go_on(operator, probe, failing, monkeypatch):
    failing["a"] = ConnectionResetError()
    run, real = operator.start(plan(counting(probe, 1, ["a"]))), Loop.outcome

    def outcome(self):
        operator.post(run, "steps/1/decision", item=1, attempt=1, decision="retry")
        return real(self)

    monkeypatch.setattr(Loop, "outcome", outcome)
    work()
    assert (statuses(operator.run(run)), probe.calls) == (["succeeded"] * 2, ["a"])


def test_promise_4_an_item_is_kept_whatever_the_order_of_the_keys_in_its_arguments(operator, policy):
    site = Site()
    policy("max_parallel = 1", f'[network]\nhosts = ["{site.host}"]')
    site.pages["/a"] = Page("ok")

    def posting(id, names, body):
        return plan(loop(step(id, "http_request", method="POST", url=site.url + "/${item}", json=body), names))

    try:
        run = operator.execute(posting(1, ["a", "missing"], {"x": 1, "y": 2}))["id"]
        operator.edit(run, posting(2, ["a"], {"y": 2, "x": 1.0}))
        assert operator.approve(run)["status"] == "succeeded"
    finally:
        site.close()
    assert len(site.requests) == 2


def test_promise_4_a_loop_that_is_edited_into_a_plain_step_asks_before_it_repeats_an_item(operator, probe, failing):
    failing["b"] = ConnectionResetError()
    run = operator.execute(plan(counting(probe, 1, ["a", "b"])))["id"]
    operator.act(run, "pause")
    decide_item(operator, run, 1, 2, "skip")
    operator.edit(run, plan(probe.step(1, "count", note="a")))
    assert (statuses(operator.approve(run)), probe.calls) == (["waiting"] * 2, ["a"])


def test_promise_4_an_edited_loop_asks_before_it_repeats_an_item_that_acted_and_failed(operator, probe, failing):
    failing["good"] = ConnectionResetError()
    picky = counting(probe, 1, ["good", "bad"]) | {"expect": {"contains": "good"}}
    run = operator.execute(plan(picky))["id"]
    operator.act(run, "pause")
    decide_item(operator, run, 1, 1, "done")
    operator.edit(run, plan(counting(probe, 1, ["good", "bad"])))
    assert (statuses(operator.approve(run)), probe.calls) == (["waiting"] * 2, ["bad"])


def test_one_result_serves_one_item_even_if_two_loops_start_together(operator, probe, policy, failing):
    policy("max_parallel = 1")
    failing["b"] = ToolError("No luck.")
    run = operator.execute(plan(counting(probe, 1, ["a", "b"])))["id"]
    policy("max_parallel = 2")
    operator.edit(run, plan(counting(probe, 2, ["a"]), counting(probe, 3, ["a"])))
    assert (operator.approve(run)["status"], probe.calls) == ("succeeded", ["a", "a"])


def test_items_of_one_path_stay_in_order_around_a_kept_one(operator, probe, policy, folder):
    def appending(id, entries):
        return plan(
            loop(step(id, "write_file", path="reports/${item[0]}", content="${item[1]}", mode="append"), entries)
        )

    policy("max_parallel = 1")
    with patch.object(WriteFile, "change", autospec=True, side_effect=writing_only_kept):
        run = operator.execute(appending(1, [["log", "kept"], ["log", "fails"]]))["id"]
    policy("max_parallel = 4")
    operator.edit(run, appending(2, [["log", "first"], ["log", "kept"], ["log", "last"]]))
    assert operator.approve(run)["status"] == "succeeded"
    events = [e for e in operator.events(run, "step.") if e["data"]["step"] == 2 and "item" in e["data"]]
    assert [(e["kind"], e["data"]["item"]) for e in events] == [
        (kind, item) for item in (1, 3) for kind in ("step.started", "step.succeeded")
    ]


def writing_only_kept(tool, args, workspace, real=WriteFile.change):
    if args.content != "kept":
        raise ToolError("No luck.")
    return real(tool, args, workspace)


def test_a_tool_that_changes_between_two_items_sends_the_plan_back(operator, probe, policy, meanwhile, monkeypatch):
    policy("max_parallel = 1")
    monkeypatch.setattr(Count, "fingerprint", "approved")
    meanwhile(lambda: monkeypatch.setattr(Count, "fingerprint", "changed"))
    run = operator.execute(plan(counting(probe, 1, ["meanwhile", "b"])))
    assert (run["status"], probe.calls) == ("review", ["meanwhile"])
    assert (operator.approve(run["id"])["status"], probe.calls) == ("succeeded", ["meanwhile", "b"])


def test_an_item_that_looks_through_a_folder_looks_again_in_a_new_loop(operator, probe, policy, folder):
    policy("max_parallel = 1")
    (folder.parent / "empty").mkdir()
    listing = loop(step(1, "list_files", path="reports/${item}"), ["in", "empty"]) | {"expect": {"contains": "a.txt"}}
    run = operator.execute(plan(listing))["id"]
    (folder / "d.txt").touch()
    assert operator.edit(run, plan(loop(step(2, "list_files", path="reports/${item}"), ["in"]))).status_code == 200
    assert len(operator.approve(run)["steps"][0]["output"][0]["items"]) == 4


@pytest.mark.slow
def test_a_command_runs_again_in_a_new_loop_since_it_may_have_read_any_file(operator, probe, folder):
    require_sandbox()
    showing = step(1, "run_command", command="cat reports/in/${item}")
    run = operator.execute(plan(loop(showing, ["a.txt", "missing"])))["id"]
    error = next(each["data"]["error"] for each in reversed(operator.events(run)) if each["kind"] == "step.failed")
    told, *printed = error.splitlines()
    assert told.startswith("Item 2 of 2 failed. The command ended with exit code 1.")
    assert ("printed" in told, printed[0]) == (False, "It printed:")
    (folder / "a.txt").write_text("new")
    operator.edit(run, plan(loop(showing | {"id": 2}, ["a.txt"])))
    assert operator.approve(run)["steps"][0]["output"][0]["output"] == "new"
