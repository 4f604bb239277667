"""Steps with `for_each`, from the list to the last item."""

import pytest

from runs.audit import traces
from runs.models import Content
from tests.support.helpers import plan, step, wait_for
from tests.support.inline import statuses, work, working
from tests.support.loops import LISTING, NAMES, counting, counting_files, items, loop
from tests.support.messages import KEY, say
from tests.support.previews import apply_preview, previewed, state_of
from tests.support.record import printed
from tests.support.sandbox import require_sandbox
from tests.support.site import Page, Site

pytestmark = pytest.mark.usefixtures("sound_record")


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
