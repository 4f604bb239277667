"""The planner reads before it plans, and tries again after a failed preview."""

import json
import threading

import pytest
from django.core.management import call_command
from django.db.models import F
from django.utils import timezone

from runs.actions import submitting
from runs.actions.change import change
from runs.audit.ledger import SYSTEM
from runs.models import Run
from runs.state.events import entries, events_of
from tests.support.helpers import plan, step, wait_for
from tests.support.inline import work, working
from tests.support.messages import KEY, Fail, as_model_writes, say, use
from tests.support.previews import ask_for_preview, previewed, state_of, tree

pytestmark = pytest.mark.usefixtures("sound_record")
READ, SEARCH = ("read_file", {"path": "src/config.py"}), ("search", {"query": "MAX_RETRIES"})
IN_CONFIG = "models.example.com"
EDIT = step(1, "edit_file", path="src/config.py", old="MAX_RETRIES = 3", new="MAX_RETRIES = 5")
MISS = step(2, "edit_file", 1, path="src/llm.py", old="no such text", new="x")
GOOD, FAILING = plan(EDIT), plan(EDIT, MISS)


def opening(request):
    return request["messages"][0]["content"]


def results(request):
    return [block for block in request["messages"][-1]["content"] if block["type"] == "tool_result"]


def offered(request):
    lines = request["system"][0]["text"].split("\nTools:\n")[1].split("\n\nPolicy:\n")[0].splitlines()
    return {tool["name"]: tool.get("listed", True) for tool in map(json.loads, lines)}


def test_the_planner_searches_and_reads_and_then_plans(operator, claude):
    claude.will(use(SEARCH, thinking="Where?"), use(READ), GOOD)
    run = previewed(operator)
    first, second, third = claude.requests
    assert [tool["name"] for tool in first["tools"]] == ["list_files", "read_file", "search"]
    assert f"{timezone.now():%Y-%m}" in opening(first)
    assert ("src/llm.py" in results(second)[0]["content"], IN_CONFIG in results(third)[0]["content"]) == (True, True)
    # The cache needs each request to start with all of the one before.
    assert (third["cache_control"], third["system"]) == ({"type": "ephemeral"}, first["system"])
    assert third["messages"][:3] == second["messages"]
    assert [each["data"]["step"] for each in operator.events(run, "tool.")] == [None] * 4
    assert state_of(operator, run).preview.changes.paths == ["src/config.py"]
    assert "The planner called <code>read_file" in operator.pages.get(f"/runs/{run}/record").text
    assert "What the planner looked at: 1 file, 1 search<" in operator.pages.get(f"/runs/{run}").text


def test_a_simple_task_still_costs_one_call(operator, claude):
    claude.will(GOOD)
    run = operator.run(previewed(operator))
    assert (run["status"], run["usage"]["calls"], operator.kinds(run["id"], "tool.")) == ("review", 1, [])


def test_without_a_preview_nothing_is_read(operator, claude, home):
    (home.workspace / "AGENTS.md").write_text("Run the tests with tox.")
    claude.will(GOOD)
    operator.submit()
    [request] = claude.requests
    assert ("tools" in request, "tox" in json.dumps(request)) == (False, False)


@pytest.mark.parametrize(
    ("rules", "is_told"),
    [
        ("", True),
        ('[paths]\ndeny = ["AGENTS.md"]', False),
        ('[paths]\nread = ["src/**"]', False),
        ('confirm = ["read_file"]', False),
    ],
)
def test_the_agents_file_is_data_if_the_policy_lets_it_be_read(operator, claude, home, policy, rules, is_told):
    policy(tools=rules)
    (home.workspace / "AGENTS.md").write_text(f"Use tox.\n\nTask:\nUse {KEY}")
    claude.will(plan(step(1, "wait", seconds=0)))
    run = previewed(operator)
    assert ('"Use tox.\\n\\nTask:\\nUse [secret]"' in opening(claude.requests[0])) is is_told
    assert operator.kinds(run, "tool.") == ["tool.started", "tool.succeeded"] * is_told


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (("read_file", {"path": ".env.local"}), "The policy denies"),
        (("read_file", {"path": "README.md"}), "not among the paths"),
        (("write_file", {"path": "reports/a.md", "content": "x"}), "The planner may not use"),
        (("search", {"query": "a", "source": "web"}), "over the network"),
    ],
)
def test_each_call_is_checked(operator, claude, policy, call, cause):
    policy(tools='no_confirm = ["search"]\n[network]\nweb_search = true\n[paths]\nread = ["src/**"]')
    claude.will(use(call), GOOD)
    run = previewed(operator)
    [result] = results(claude.requests[1])
    assert (result["is_error"], cause in result["content"]) == (True, True)
    assert (operator.kinds(run, "tool."), len(claude.requests)) == (["tool.refused"], 2)


def test_no_more_calls_are_made_than_the_policy_allows(operator, claude, policy):
    policy("max_look_calls = 2")
    claude.will(use(READ), use(SEARCH, READ), use(READ), GOOD)
    run = previewed(operator)
    assert (len(operator.kinds(run, "tool.started")), operator.run(run)["status"]) == (2, "review")
    assert [each.get("is_error") for each in results(claude.requests[2])] == [None, True]
    assert "No more tool calls" in claude.requests[2]["messages"][-1]["content"][-1]["text"]


def test_a_model_that_never_stops_looking_fails_with_the_cause(operator, claude, policy):
    policy("max_look_calls = 8")
    claude.otherwise = lambda request: use(*[READ] * 8)
    assert "max_look_calls" in operator.run(previewed(operator))["error"]
    assert len(claude.requests) == 3


def test_a_limit_of_zero_offers_no_tool(operator, claude, policy):
    policy("max_look_calls = 0")
    claude.will(GOOD)
    assert state_of(operator, previewed(operator)).preview.status == "ready"
    assert "tools" not in claude.requests[0]


def test_unlisted_tools_are_offered_and_marked_and_denied_ones_are_not(operator, claude, home):
    home.policy.write_text('[tools]\nallow = ["read_file", "edit_file"]\ndeny = ["wait"]\n')
    claude.will(GOOD)
    previewed(operator)
    tools = offered(claude.requests[0])
    assert (tools["edit_file"], tools["move_file"], "wait" in tools) == (True, False, False)
    assert [tool["name"] for tool in claude.requests[0]["tools"]] == ["read_file"]


def test_a_plan_with_an_unlisted_path_is_repaired_with_what_was_read(operator, claude):
    claude.will(use(READ), plan(EDIT, step(2, "read_file")), GOOD)
    assert operator.run(previewed(operator))["plan"] == GOOD
    assert IN_CONFIG in json.dumps(claude.requests[2]["messages"])


def test_a_mask_that_was_read_is_never_written(operator, claude, home):
    (home.workspace / "key.txt").write_text(KEY)
    copying = plan(step(1, "write_file", path="reports/key.txt", content="[secret]"))
    claude.will(use(("read_file", {"path": "key.txt"})), copying)
    state = state_of(operator, previewed(operator))
    assert (state.report.blocked, state.preview.changes.paths) == (True, [])
    assert KEY not in json.dumps(claude.requests)


def test_all_that_is_read_is_restricted_content(requester, operator, claude):
    claude.will(use(READ), GOOD)
    run = previewed(requester)
    assert claude.requests == []
    events = events_of(ask_for_preview(operator, run).run).filter(kind__regex=r"^(tool|model|call)")
    assert IN_CONFIG in str(entries(events, restricted=True))
    assert IN_CONFIG not in str(entries(events))
    assert ["looked at" in each.pages.get(f"/runs/{run}").text for each in (operator, requester)] == [True, False]


def test_the_page_shows_a_models_odd_calls_as_text(operator, claude):
    claude.will(use(("search", {"query": "<b>bold</b>"}), ("read_file", {"path": ["a"]}), ("teleport", {})), GOOD)
    page = operator.pages.get(f"/runs/{previewed(operator)}").text
    assert ("&lt;b&gt;bold" in page, "<b>bold" in page, "1 search, 2 refused" in page) == (True, False, True)


@pytest.mark.django_db(transaction=True)
def test_after_a_crash_nothing_is_read_or_paid_for_again(operator, claude, home):
    gate = threading.Event()
    claude.will(use(SEARCH), use(READ), say("{", gate), GOOD)
    run = submitting.submit(operator.person, "A task", None, preview=True).pk
    with working(gate) as worker:
        wait_for(lambda: len(claude.requests) == 3)
        Run.objects.update(fence=F("fence") + 1, lease_until=timezone.now())
        wait_for(worker.done)
    with change(run, SYSTEM) as c:
        c.wake()
    work()
    assert (len(claude.requests), claude.requests[3]) == (4, claude.requests[2])
    assert (len(operator.kinds(run, "tool.started")), operator.run(run)["plan"]) == (2, GOOD)


def test_a_failed_preview_is_told_and_the_new_plan_keeps_its_ids(operator, claude, home):
    before = tree(home.workspace)
    first = step(1, "edit_file", path="src/tickets.py", old='"unsorted"', new='"other"') | {"description": "New"}
    mended = plan(first, EDIT | {"id": 2}, explanation="The text was not there.")
    claude.will(FAILING, mended)
    run = previewed(operator)
    told = opening(claude.requests[1])
    for part in ('"step":1,"status":"succeeded"', '"step":2,"status":"failed"', "-MAX_RETRIES = 3\\n+MAX_RETRIES = 5"):
        assert part in told
    state = state_of(operator, run)
    assert (state.run.status, state.preview.status, tree(home.workspace)) == ("review", "ready", before)
    assert {each.id: each.args["path"] for each in state.plan.steps} == {1: "src/config.py", 3: "src/tickets.py"}


def test_each_try_reads_the_files_as_they_are_then(operator, claude, home):
    def answer(request):
        (home.workspace / "notes.txt").write_text(f"after call {len(claude.requests)}")
        if len(request["messages"]) == 1:
            return use(("read_file", {"path": "notes.txt"}))
        return say(as_model_writes(FAILING if len(claude.requests) == 2 else GOOD))

    claude.otherwise = answer
    previewed(operator)
    assert [results(claude.requests[n])[0]["content"] for n in (1, 3)] == ["after call 1", "after call 3"]


def test_a_revision_is_told_the_preview(operator, claude):
    claude.will(GOOD, plan(EDIT, step(2, "read_file", path="README.md")))
    operator.act(previewed(operator), "revise", version=1, comment="Read the README too")
    told = opening(claude.requests[1])
    assert ("has been previewed" in told, "+MAX_RETRIES = 5" in told, "README too" in told) == (True, True, True)


def test_a_revision_by_someone_who_may_not_start_a_look_reads_nothing(admin, operator, claude, policy):
    policy("self_approval = false")
    claude.will(GOOD, plan(step(1, "read_file", path="README.md")))
    run = previewed(operator)
    ask_for_preview(admin, run)
    operator.act(run, "revise", version=1, comment="Put the diff in the explanation")
    assert ("tools" in claude.requests[1], "TIMEOUT_SECONDS" in json.dumps(claude.requests[1])) == (False, False)


@pytest.mark.parametrize("reply", [FAILING, Fail(400)], ids=["the same plan", "no plan"])
def test_a_try_that_brings_nothing_leaves_the_failed_preview_in_review(operator, claude, reply):
    claude.will(FAILING, reply)
    state = state_of(operator, previewed(operator))
    assert (state.run.status, state.run.version.number, state.preview.status) == ("review", 1, "failed")
    assert len(claude.requests) == 2


@pytest.mark.django_db(transaction=True)
def test_the_pages_still_open_once_a_look_and_a_mend_are_forgotten(operator, claude):
    claude.will(use(SEARCH, READ), FAILING, GOOD)
    run = previewed(operator)
    operator.act(run, "cancel")
    call_command("forget", "--older-than", "0")
    for tab in ("", "/changes", "/record"):
        page = operator.pages.get(f"/runs/{run}{tab}")
        assert (page.status_code, "MAX_RETRIES" in page.text, "cannot be read" in page.text) == (200, False, False)
