"""Steps with `for_each`, from the list to the last item."""

from unittest.mock import patch

import pytest

from runs.actions.leases import Lease, LeaseLost
from runs.audit import traces
from runs.engine.toolkit.errors import ToolError
from runs.engine.tools.whole_files import MoveFile
from runs.engine.tools.writing import WriteFile
from runs.models import Content
from runs.worker.looping import Loop
from tests.integration.test_applying import die_after, take_over
from tests.integration.test_restoring import restore
from tests.support.helpers import plan, step, wait_for
from tests.support.inline import refusal, statuses, work, working
from tests.support.messages import KEY, say
from tests.support.previews import apply_preview, ask_for_preview, previewed, state_of
from tests.support.record import printed
from tests.support.sandbox import require_sandbox
from tests.support.site import Page, Site
from tests.support.tools import Count, Hold

pytestmark = pytest.mark.usefixtures("sound_record")
NAMES = ["a.txt", "b.txt", "c.txt"]
LISTING = step(1, "list_files", path="reports/in")
NO_C = '[[rules]]\nname = "no c"\ntool = "count"\nrequire = { properties = { note = { pattern = "^[^c]" } } }'


def loop(each, for_each):
    return each | {"for_each": for_each}


def counting(probe, id, for_each, note="${item}", tool="count", **args):
    return loop(probe.step(id, tool, note=note, **args), for_each)


def counting_files(probe, id=2):
    return counting(probe, id, "${steps.1.items}", "${item.path}")


def items(run, index=-1):
    return [item["status"] for item in run["steps"][index]["items"]]


def decide_item(member, run, number, item, decision):
    return member.act(run, f"steps/{number}/decision", item=item, attempt=1, decision=decision)


@pytest.fixture
def folder(home):
    folder = home.workspace / "reports/in"
    folder.mkdir(parents=True)
    for name in NAMES:
        (folder / name).write_text(name)
    return folder


@pytest.fixture
def failing(monkeypatch):
    """The notes at which a test tool fails, once each, before it has counted."""
    notes, real = {}, Hold.run

    async def run(self, args, context):
        if error := notes.pop(args.note, None):
            raise error
        return await real(self, args, context)

    monkeypatch.setattr(Hold, "run", run)
    return notes


def test_a_loop_gives_its_outputs_in_order_and_two_equal_items_are_two_calls(operator, probe):
    after = probe.step(2, "hold", note="${steps.1[1]}!")
    run = operator.execute(plan(counting(probe, 1, ["x", "y", "x"]), after))
    assert statuses(run) == ["succeeded"] * 3
    assert [each["output"] for each in run["steps"]] == [["x", "y", "x"], "y!"]
    assert sorted(probe.calls) == ["x", "x", "y", "y!"]
    started = [e["data"] for e in operator.events(run["id"], "step.started") if "item" in e["data"]]
    assert [(each["item"], each["call"]["args"]["note"]) for each in started] == [(1, "x"), (2, "y"), (3, "x")]


def test_an_element_is_never_read_as_a_reference_and_outside_a_loop_item_is_text(operator, probe, folder):
    (folder / "a.txt").write_text("${item} ${steps.1}")
    reading = loop(step(1, "read_file", path="reports/in/${item}"), ["a.txt"])
    run = operator.execute(
        plan(
            reading,
            counting(probe, 2, "${steps.1}", "<${item}> $${item}", "hold"),
            probe.step(3, "hold", note="${item}"),
        )
    )
    assert [each["output"] for each in run["steps"][1:]] == [["<${item} ${steps.1}> ${item}"], "${item}"]


def test_an_empty_list_needs_no_confirmation(operator, probe, folder):
    run = operator.execute(plan(step(1, "list_files", path="reports/in", glob="*.pdf"), counting_files(probe)))
    assert (run["status"], run["steps"][1]["output"], probe.calls) == ("succeeded", [], [])


def test_one_confirmation_lists_every_item(operator, probe, folder):
    run = operator.execute(plan(LISTING, counting_files(probe)))
    paths = [f"reports/in/{name}" for name in NAMES]
    assert (statuses(run), probe.calls) == (["waiting", "succeeded", "waiting"], [])
    assert [item["resolved_args"]["note"] for item in run["steps"][1]["items"]] == paths
    run = operator.decide(run["id"], 2, "confirm")
    assert (run["status"], sorted(probe.calls), items(run)) == ("succeeded", paths, ["succeeded"] * 3)
    assert operator.kinds(run["id"], "step.waiting") == ["step.waiting"]


def test_too_many_items_is_an_error_and_none_runs(operator, probe, policy, folder):
    policy("max_items = 2\nmax_replans = 0")
    run = operator.execute(plan(LISTING, counting_files(probe)))
    assert (run["status"], probe.calls) == ("failed", [])
    assert "The list has 3 items; the policy allows 2 (max_items)" in run["error"]


def test_one_item_that_the_policy_refuses_stops_all_before_any_runs(operator, probe, policy, folder):
    rule = '[[rules]]\nname = "no c"\ntool = "count"\nrequire = { properties = { note = { pattern = "[ab][.]" } } }'
    policy("max_replans = 0", rule)
    run = operator.execute(plan(LISTING, counting_files(probe)))
    assert (run["status"], probe.calls) == ("failed", [])
    assert "Item 3: `note`" in run["error"]


def test_the_policy_is_read_again_for_each_item(operator, probe, policy, meanwhile):
    policy("max_parallel = 1")
    meanwhile(lambda: policy("max_parallel = 1", 'confirm = ["count"]'))
    run = operator.execute(plan(counting(probe, 1, ["meanwhile", "b", "c"])))
    assert (statuses(run), items(run)) == (["waiting", "waiting"], ["succeeded", "pending", "pending"])
    run = operator.decide(run["id"], 1, "confirm", attempt=2)
    assert (run["status"], probe.calls) == ("succeeded", ["meanwhile", "b", "c"])


def test_items_that_touch_one_path_run_in_order_under_one_confirmation(operator, probe, folder):
    appending = step(2, "write_file", path="reports/log.txt", content="${item.path}\n", mode="append")
    run = operator.execute(plan(LISTING, loop(appending, "${steps.1.items}")))
    assert operator.decide(run["id"], 2, "confirm")["status"] == "succeeded"
    assert (folder.parent / "log.txt").read_text().split() == [f"reports/in/{name}" for name in NAMES]


def test_a_file_that_changes_after_the_confirmation_is_asked_about_again(operator, probe, folder):
    run = operator.execute(plan(LISTING, loop(step(2, "delete_file", path="${item.path}"), "${steps.1.items}")))["id"]
    operator.call("POST", f"/runs/{run}/steps/2/decision", {"attempt": 1, "decision": "confirm"})
    (folder / "b.txt").write_text("new work")
    work()
    assert (operator.run(run)["steps"][1]["status"], len(list(folder.iterdir()))) == ("waiting", 3)


@pytest.mark.django_db(transaction=True)
def test_items_run_in_parallel_up_to_the_limit_and_a_pause_stops_the_rest(operator, probe, policy):
    policy("max_parallel = 3")
    run = operator.start(plan(counting(probe, 1, list("abcde"), held=True)))
    with working(probe.gate):
        wait_for(lambda: len(probe.calls) == 3)
        assert items(operator.run(run)) == ["running"] * 3 + ["pending"] * 2
        operator.call("POST", f"/runs/{run}/pause")
    assert (operator.run(run)["status"], sorted(probe.calls)) == ("waiting", list("abc"))
    assert operator.act(run, "resume")["steps"][0]["output"] == sorted(probe.calls) == list("abcde")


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


def test_an_expectation_is_judged_for_each_item(operator, probe, no_replans):
    run = operator.execute(plan(counting(probe, 1, ["good", "bad"], tool="hold") | {"expect": {"contains": "good"}}))
    assert (run["status"], items(run)) == ("failed", ["succeeded", "failed"])


def test_a_previewed_loop_of_moves_is_one_change_set_and_one_approval(operator, probe, folder):
    moving = loop(step(2, "move_file", path="${item.path}", to="reports/out/${item.name}"), "${steps.1.items}")
    run = previewed(operator, plan(LISTING, moving))
    assert (len(state_of(operator, run).preview.changes.items), len(list(folder.iterdir()))) == (6, 3)
    assert apply_preview(operator, run).run.status == "succeeded"
    assert sorted(path.name for path in (folder.parent / "out").iterdir()) == NAMES
    assert (items(operator.run(run)), operator.kinds(run, "step.waiting")) == (["succeeded"] * 3, [])


def test_in_a_preview_each_item_sees_what_earlier_ones_did(operator, probe, folder):
    chain = [{"from": "a.txt", "to": "x.txt"}, {"from": "b.txt", "to": "a.txt"}, {"from": "x.txt", "to": "b.txt"}]
    moving = loop(step(1, "move_file", path="reports/in/${item.from}", to="reports/in/${item.to}"), chain)
    assert apply_preview(operator, previewed(operator, plan(moving))).run.status == "succeeded"
    assert [(folder / name).read_text() for name in NAMES] == ["b.txt", "a.txt", "c.txt"]


def test_items_that_a_preview_has_worked_out_are_listed_before_the_one_approval(operator, probe, folder):
    run = previewed(operator, plan(LISTING, counting_files(probe)))
    shown = operator.run(run)
    listed = [item["resolved_args"]["note"] for item in shown["preview"]["steps"][1]["items"]]
    assert (shown["findings"], probe.calls, len(listed)) == ([], [], 3)
    assert (apply_preview(operator, run).run.status, sorted(probe.calls)) == ("succeeded", listed)


def test_a_preview_blocks_at_the_field_of_an_item_that_the_policy_refuses(operator, probe, folder):
    copying = loop(step(2, "copy_file", path="${item.path}", to="../${item.name}"), "${steps.1.items}")
    shown = operator.run(previewed(operator, plan(LISTING, copying)))
    assert ("args.to", "path_traversal") in [(each["field"], each["code"]) for each in shown["findings"]]
    assert shown["preview"]["changes"] == []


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


@pytest.mark.slow
@pytest.mark.parametrize("with_preview", [True, False])
def test_the_changes_of_a_loop_of_commands_are_shown_and_applied_together(operator, probe, folder, with_preview):
    require_sandbox()
    log, words = folder / "log", ["it's one", "$(two)"]
    commands = plan(loop(step(1, "run_command", command="echo ${item} >> reports/in/log"), words))
    run = previewed(operator, commands) if with_preview else operator.execute(commands)["id"]
    assert not log.exists()
    if with_preview:
        apply_preview(operator, run)
    else:
        operator.decide(run, 1, "confirm", attempt=2)
    assert (operator.run(run)["status"], log.read_text().splitlines()) == ("succeeded", words)
    assert len(operator.kinds(run, "changes.applied")) == 1


def test_a_model_is_given_one_element_at_a_time_and_equal_items_are_two_calls(operator, probe, folder, claude):
    claude.will(*[say("One.")] * 3)
    reading = loop(step(1, "read_file", path="reports/in/${item}"), ["a.txt", "b.txt", "a.txt"])
    run = operator.execute(plan(reading, loop(step(2, "synthesize", instruction="Sum it up"), "${steps.1}")))
    assert (run["result"], run["usage"]["calls"]) == (["One."] * 3, 3)
    told = sorted([name for name in NAMES if name in str(request["messages"])] for request in claude.requests)
    assert told == [["a.txt"], ["a.txt"], ["b.txt"]]


def test_a_loop_that_the_budget_cannot_cover_makes_no_call(operator, probe, policy, folder, claude):
    policy("max_model_calls = 2\nmax_replans = 0")
    run = operator.execute(plan(LISTING, loop(step(2, "synthesize", instruction="Sum it up"), "${steps.1.items}")))
    assert (run["status"], claude.requests) == ("failed", [])
    assert "at least 3 model calls" in run["error"]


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


def test_retention_removes_the_items_too(operator, probe, folder, monkeypatch):
    monkeypatch.setattr(traces, "scrub", list)
    run = operator.decide(operator.execute(plan(LISTING, counting_files(probe)))["id"], 2, "confirm")["id"]
    printed("forget", "--older-than", 0)
    assert "b.txt" not in str([operator.run(run), operator.events(run), operator.pages.get(f"/runs/{run}").text])
    assert not Content.objects.filter(body__contains="b.txt")


def test_an_element_that_hides_a_secret_is_never_sent(operator, probe, folder, claude, no_replans):
    (folder / "b.txt").write_text(f"The key is {KEY}")
    reading = loop(step(1, "read_file", path="reports/in/${item}"), NAMES)
    run = operator.execute(plan(reading, counting(probe, 2, "${steps.1}")))
    assert (run["status"], probe.calls) == ("failed", [])
    assert "Item 2: The output of step 1 has `[secret]`" in run["error"]


def test_equal_posts_have_their_own_idempotency_keys_and_an_element_is_one_value_in_a_url(operator, policy):
    site = Site()
    policy(tools=f'[network]\nhosts = ["{site.host}"]')
    site.pages["/to/a%2Fb"] = Page("ok")
    try:
        posting = step(1, "http_request", method="POST", url=site.url + "/to/${item}")
        assert operator.execute(plan(loop(posting, ["a/b", "a/b"])))["status"] == "succeeded"
    finally:
        site.close()
    assert len({request.headers["Idempotency-Key"] for request in site.requests}) == 2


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
    (folder / "a.txt").write_text("new")
    operator.edit(run, plan(loop(showing | {"id": 2}, ["a.txt"])))
    assert operator.approve(run)["steps"][0]["output"][0]["output"] == "new"
