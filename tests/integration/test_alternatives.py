"""Several plans for one task: tried side by side, ranked, chosen and pruned."""

import json
import threading

import pytest
from django.core.management import call_command

from runs.models import Preview, Step
from tests.pages.test_hidden_from_requesters import answers
from tests.support.alternatives import BLOCKED, BUGGY, LARGE, POLICY, SMALL, TASK, WRONG, add_bug, asked_for, planner
from tests.support.alternatives import dividing_by as fix
from tests.support.audit import text_of
from tests.support.helpers import plan, step, wait_for
from tests.support.inline import refusal, work, working
from tests.support.messages import Fail, say
from tests.support.previews import state_of, tree
from tests.support.sandbox import require_sandbox

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("sound_record")]
MISSING = plan(step(1, "edit_file", path="src/mean.py", old="no such text", new="x"))


@pytest.fixture(autouse=True)
def _bug(home):
    home.policy.write_text(POLICY)
    add_bug(home.workspace)


def ask(member, **options):
    return member.request("POST", "/runs", {"task": TASK, "mode": "alternatives"} | options)


def searched(member, claude, *plans, mend=SMALL, **options):
    claude.otherwise = planner(*plans, mend=mend)
    run = ask(member, alternatives=len(plans), **options).json()["id"]
    work()
    return run


def listed(member, run, *fields):
    items = member.call("GET", f"/runs/{run}/alternatives")["items"]
    return [tuple(map(each.get, fields)) if fields[1:] else each[fields[0]] for each in items] if fields else items


def approve(member, run):
    return member.approve(run, preview=member.run(run)["preview"]["hash"])


def test_the_check_runs_on_each_draft_alone_and_what_it_changes_is_not_applied(operator, claude, home):
    require_sandbox()
    before = tree(home.workspace)
    check = "cat src/mean.py; ls src; echo '${steps.1}' | tee src/made-by-check; ! grep -q '+ 1' src/mean.py"
    run = searched(operator, claude, BLOCKED, WRONG, LARGE, check=check)
    assert listed(operator, run, "parent", "status", "rank", "chosen") == [
        (None, "blocked", 4, False),
        (None, "failed", 3, False),
        (None, "passed", 2, False),
        (2, "passed", 1, True),
    ]
    printed = [each["output"]["output"] for each in listed(operator, run, "check")]
    marks = ("or 2", "+ 1", "NOTES.md", "max(", "made-by-check")
    assert [[mark for mark in marks if mark in text] for text in printed] == [[mark] for mark in marks[:4]]
    assert printed[0].endswith("${steps.1}\n")
    assert sorted(map(str, map(asked_for, claude.requests))) == ["1", "2", "3", "found", "look", "mend"]
    # They share the look, which the cache needs at the start of each request.
    assert all(each["messages"][:3] == claude.requests[1]["messages"] for each in claude.requests[2:])
    assert "(len(numbers) + 1)\\n" in claude.requests[-1]["messages"][-1]["content"].partition("The check failed")[2]
    assert tree(home.workspace) == before
    assert "cannot be read" not in operator.pages.get(f"/runs/{run}/record").text
    assert "It did not pass the check." not in operator.pages.get(f"/runs/{run}").text
    operator.act(run, "alternatives/2/choose", version=1)
    assert "Plan 2 is chosen. It did not pass the check." in text_of(operator.pages.get(f"/runs/{run}"))
    operator.act(run, "alternatives/4/choose", version=2)

    done = approve(operator, run)
    assert (done["status"], [each["path"] for each in done["changes"]]) == ("succeeded", ["src/mean.py"])
    assert (done["usage"]["calls"], operator.kinds(run, "run.drift")) == (6, [])
    assert (home.workspace / "src/mean.py").read_text() == BUGGY.replace("len(numbers)", "max(len(numbers), 1)")


def test_choosing_another_voids_the_approvals_so_far_and_is_recorded(operator, admin, claude, home):
    home.policy.write_text(f"approvals = 2\n{POLICY}")
    run = searched(operator, claude, SMALL, LARGE)
    first = approve(operator, run)
    assert refusal(admin.post(run, "alternatives/2/choose", version=7)) == (409, "stale_version")
    assert admin.act(run, "alternatives/1/choose", version=1)["approvals"]["so_far"] == ["operator"]

    second = admin.act(run, "alternatives/2/choose", version=1)
    assert (second["version"], second["approvals"]["so_far"], second["preview"]["status"]) == (2, [], "ready")
    assert refusal(admin.post(run, "approve", version=2, preview=first["preview"]["hash"])) == (409, "stale_preview")
    assert listed(admin, run, "chosen", "chosen_by") == [(False, None), (True, "admin")]
    chosen = [(each["actor"], each["data"]["alternative"]) for each in admin.events(run, "alternative.chosen")]
    assert chosen == [("system", 1), ("admin", 2)]
    assert "admin chose plan 2, as version 2" in admin.pages.get(f"/runs/{run}/record").text

    back = admin.act(run, "alternatives/1/choose", version=2)
    assert (back["preview"]["hash"], back["approvals"]["so_far"]) == (first["preview"]["hash"], [])
    assert [approve(each, run)["status"] for each in (admin, operator)] == ["review", "succeeded"]
    assert refusal(admin.post(run, "alternatives/2/choose", version=3)) == (409, "wrong_state")


def test_an_alternative_whose_file_has_changed_is_stale(operator, claude, home):
    run = searched(operator, claude, SMALL, LARGE)
    (home.workspace / "src/mean.py").write_text(f"# Edited meanwhile\n{BUGGY}")
    assert "no longer holds" in operator.pages.get(f"/runs/{run}/alternatives").text
    preview = operator.act(run, "alternatives/2/choose", version=1)["preview"]
    assert preview["status"] == "stale"
    assert refusal(operator.post(run, "approve", version=2, preview=preview["hash"])) == (409, "drift")
    work()
    assert "a newer version or preview" in operator.pages.get(f"/runs/{run}").text
    assert approve(operator, run)["status"] == "succeeded"
    assert (home.workspace / "src/mean.py").read_text().startswith("# Edited meanwhile")


def test_duplicates_are_merged_and_a_plan_that_tests_less_or_does_less_does_not_win(operator, claude):
    deleting = plan(step(1, "delete_file", path="src/test_mean.py"))
    partly = fix("2", left_out=["The empty list"])
    broken = Fail(400, "invalid_request_error")
    run = searched(operator, claude, LARGE, LARGE | {"explanation": "In other words"}, deleting, partly, broken)
    items = listed(operator, run)
    kept, merged = sorted(items[:2], key=lambda each: each["status"] == "merged")
    assert (kept["rank"], merged["same_as"], merged["preview"]) == (1, kept["number"], None)
    assert [(each["rank"], each["changed_tests"]) for each in items[2:4]] == [(2, ["src/test_mean.py"]), (3, [])]
    assert (items[4]["status"], "scripted failure" in items[4]["error"]) == ("unwritten", True)
    assert refusal(operator.post(run, f"alternatives/{merged['number']}/choose", version=1)) == (409, "wrong_state")
    assert refusal(operator.post(run, "alternatives/6/choose", version=1)) == (404, "not_found")


def test_a_plan_is_not_the_smaller_for_what_was_not_tried_was_skipped_or_has_no_diff(operator, claude, home):
    home.policy.write_text('[tools]\nallow = ["*"]\nconfirm = ["move_file"]\n[paths]\nwrite = ["src/**"]\n')
    (home.workspace / "src/data.db").write_bytes(b"\0\1len(numbers)\0")
    moving = fix("7", step(2, "move_file", path="src/test_mean.py", to="src/unused.txt"))
    skipping = plan(step(1, "replace_in_files", glob="src/**", old="len(numbers)", new="8"))
    run = searched(operator, claude, moving, skipping, plan(step(1, "delete_file", path="src/data.db")), LARGE)
    assert listed(operator, run, "rank", "reason") == [
        (3, "Behind plan 3: it has changes that could not be tried."),
        (4, "Behind plan 1: it would be only partly done."),
        (2, "Behind plan 4: it changes 1 file with no diff."),
        (1, "Ahead of plan 3, which changes 1 file with no diff."),
    ]
    page = operator.pages.get(f"/runs/{run}/alternatives").text
    for words in ("1 step not tried", "Step 2 can change files, and was not tried", "skipped files that it could not"):
        assert words in page


def test_if_none_passes_the_closest_is_shown_and_the_page_says_so(operator, claude):
    run = searched(operator, claude, BLOCKED, MISSING, mend=MISSING)
    assert listed(operator, run, "status", "chosen") == [("blocked", False), ("failed", True), ("merged", False)]
    assert (operator.run(run)["status"], operator.run(run)["preview"]["status"]) == ("review", "failed")
    assert "No plan passed." in operator.pages.get(f"/runs/{run}").text


def test_the_budget_bounds_the_search_and_what_it_has_paid_for_is_ranked(operator, claude, home):
    home.policy.write_text(f"max_model_calls = 4\n{POLICY}")
    run = searched(operator, claude, MISSING, LARGE)
    assert listed(operator, run, "status") == ["failed", "passed", "unwritten"]
    assert (len(claude.requests), operator.call("GET", f"/runs/{run}/alternatives")["most_calls"]) == (4, 4)
    assert approve(operator, run)["status"] == "succeeded"


def test_equal_model_steps_in_two_drafts_are_each_counted_for_their_own(operator, claude):
    asking = step(3, "synthesize", instruction="Say what a mean is")
    script = planner(fix("3", asking), fix("4", asking))
    claude.otherwise = lambda request: script(request) if "tools" in request else say("An average.")
    run = ask(operator, alternatives=2).json()["id"]
    work()
    assert [each["calls"] for each in listed(operator, run, "usage")] == [2, 2]
    assert [each["usage"]["calls"] for each in operator.run(run)["steps"]] == [0, 1]


def test_the_items_of_a_chosen_loop_become_the_runs(operator, claude, home):
    loop = step(1, "write_file", path="src/${item}.txt", content="${item}") | {"for_each": ["a", "b", "c"]}
    run = searched(operator, claude, SMALL, plan(loop))
    operator.act(run, "alternatives/2/choose", version=1)
    done = approve(operator, run)
    assert (done["status"], len(done["changes"]), (home.workspace / "src/c.txt").read_text()) == ("succeeded", 3, "c")
    assert [each.status for each in state_of(operator, run).step(1).items] == ["succeeded"] * 3


def test_a_look_that_declines_ends_the_run_before_any_plan(operator, claude):
    claude.will(json.dumps({"steps": [], "explanation": "", "declined": "There is no such function."}))
    run = ask(operator).json()["id"]
    work()
    assert (operator.run(run)["outcome"], listed(operator, run)) == ("declined", [])


@pytest.mark.parametrize(
    ("options", "policy", "code"),
    [
        ({"alternatives": 1}, POLICY, "invalid_request"),
        ({"alternatives": 6}, POLICY, "invalid_request"),
        ({"mode": "plan", "check": "true"}, POLICY, "invalid_request"),
        ({"plan": SMALL}, POLICY, "invalid_request"),
        ({"execute": False}, POLICY, "no_previews"),
        ({}, f'preview = "off"\n{POLICY}', "no_previews"),
        ({}, f"max_model_calls = 3\n{POLICY}", "over_budget"),
        ({"check": "true"}, '[tools]\nallow = ["edit_file"]', "blocked"),
        ({"check": "true"}, '[tools]\nallow = ["*"]\nconfirm = ["run_command"]', "blocked"),
    ],
)
def test_what_could_not_work_is_refused_before_anything_is_paid(operator, claude, home, options, policy, code):
    home.policy.write_text(policy)
    assert refusal(ask(operator, **options)) == (422, code)


def test_it_needs_a_model_and_says_so(operator):
    assert refusal(ask(operator)) == (422, "needs_model")
    assert "ranked by measurement. It needs a model." in operator.pages.get("/runs/new").text


def test_a_requester_waits_for_a_start_and_learns_only_what_is_approved(requester, operator, claude):
    require_sandbox()
    claude.otherwise = planner(fix("firstmarker"), fix("secondmarker\n"))
    run = ask(requester, alternatives=2, check="cat src/mean.py").json()["id"]
    work()
    assert (requester.run(run)["status"], claude.requests) == ("waiting", [])
    page = operator.pages.get(f"/runs/{run}").text
    assert ("cat src/mean.py" in page, "at most 55 calls" in page) == (True, True)
    operator.act(run, "preview")
    assert listed(requester, run, "status", "rank", "plan") == [("passed", 1, None), ("passed", 2, None)]
    approve(operator, run)
    told = "".join(text for _, text in answers(requester, run))
    assert ("firstmarker" in told, "secondmarker" in told) == (True, False)


@pytest.mark.django_db(transaction=True)
def test_forgetting_removes_the_plans_that_were_not_chosen_too(operator, claude):
    run = searched(operator, claude, BLOCKED, SMALL, LARGE)
    operator.act(run, "cancel")
    assert "divisor" in json.dumps(listed(operator, run))
    call_command("forget", "--older-than", "0")
    assert listed(operator, run, "rank") == [3, 1, 2]
    assert "divisor" not in json.dumps(listed(operator, run)) + operator.pages.get(f"/runs/{run}/alternatives").text


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("action", ["prune", "cancel"])
def test_a_prune_or_a_cancel_stops_a_call_and_a_command_at_once(operator, claude, action):
    require_sandbox()
    never = threading.Event()
    claude.otherwise = planner(SMALL, fix("5", step(2, "run_command", 1, command="sleep 50")), LARGE, gates={1: never})
    run = ask(operator).json()["id"]
    with working(never) as finished:
        wait_for(lambda: listed(operator, run, "status") == ["writing", "previewing", "passed"])
        wait_for(lambda: listed(operator, run, "preview")[1]["steps"]["2"]["status"] == "running")
        if action == "prune":
            operator.call("POST", f"/runs/{run}/alternatives/2/prune")
            assert refusal(operator.post(run, "alternatives/2/prune")) == (409, "wrong_state")
        operator.call("POST", f"/runs/{run}/" + ("cancel" if action == "cancel" else "alternatives/1/prune"))
        finished.result(timeout=40)
    stopped, status = {"prune": ("pruned", "review"), "cancel": ("stopped", "cancelled")}[action]
    assert (operator.run(run)["status"], listed(operator, run, "status")) == (status, [stopped, stopped, "passed"])
    assert not Preview.objects.filter(status="running").exists() | Step.objects.filter(status="running").exists()
    assert refusal(operator.post(run, "alternatives/3/prune")) == (409, "wrong_state")
