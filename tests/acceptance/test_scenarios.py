"""Replans, cancelling and busy workers, with real processes and the scripted model."""

import json
import threading

import httpx2
import pytest

from tests.support.helpers import ALL_TOOLS, plan, step, wait_for
from tests.support.links import sign_in_by_link
from tests.support.messages import KEY, say

WORKERS = 2
GOES_ON_IF_READ_ONLY = 'replans = "auto_if_read_only"\n' + ALL_TOOLS


@pytest.fixture(scope="module")
def server(shared_server, model):
    return shared_server(WORKERS, AGENTUI_LEASE_SECONDS=3, ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=model.url)


@pytest.fixture(scope="module")
def api(server):
    return server.api()


@pytest.fixture(scope="module")
def page(server):
    with httpx2.Client(base_url=server.url, trust_env=False, timeout=60) as client:
        sign_in_by_link(client, server.admin_link)
        yield lambda run: client.get(f"/runs/{run}").raise_for_status().text


@pytest.fixture(autouse=True)
def _afresh(server, model):
    server.policy.write_text(ALL_TOOLS)
    model.reset()


@pytest.fixture
def never():
    """Holds a model's stream for as long as the test lasts."""
    event = threading.Event()
    yield event
    event.set()


def by_id(run):
    return {each["id"]: each for each in run["steps"]}


def prompt(request):
    return json.dumps(request["messages"])


def test_the_same_plan_after_a_revision_request_is_said_to_be_the_same(api, model, page, gate):
    model.will(*[plan(gate.step(1, "count", held=False))] * 2)
    run = api.submit()
    api.until(run, "review")
    assert "the same plan" not in page(run)
    api.call("POST", f"/runs/{run}/revise", {"version": 1, "comment": "Make it shorter"})
    assert api.until(run, "review")["version"] == 1
    assert "Make it shorter" in prompt(model.requests[1])
    assert "the same plan" in page(run)
    assert gate.calls(1) == 0


def test_a_replan_that_takes_back_an_edit_was_told_of_it_and_is_flagged(api, model, gate):
    def mail(to):
        return step(2, "count", tally=str(gate.folder / "tally"), note=to)

    model.will(plan(mail("everyone@example.com")))
    run = api.submit(plan(gate.failing(1), mail("everyone@example.com") | {"depends_on": [1]}))
    edited = plan(gate.failing(1), mail("ana@example.com") | {"depends_on": [1]})
    api.call("PUT", f"/runs/{run}/plan", {"version": 1, "plan": edited})
    api.approve(run, 2)
    assert api.until(run, "review")["version"] == 3
    said = prompt(model.requests[0]).partition("Do not undo it")[2]
    assert "everyone@example.com" in said
    assert "ana@example.com" in said
    changes = [field for each in api.last(run, "plan.replanned")["diff"]["steps"] for field in each["fields"]]
    undone = [(each["field"], each["before"], each["after"], each["undoes"]) for each in changes if each["undoes"]]
    assert undone == [("args.note", "ana@example.com", "everyone@example.com", "admin")]
    assert (gate.folder / "tally").read_text() == "step 1\n"


def test_finished_steps_stay_locked_through_two_replans_and_the_new_steps_run(api, model, gate):
    def count(id, *depends_on):
        return gate.step(id, "count", *depends_on, held=False)

    # The second reply starts again at 1, as models do: those are new steps, not the finished ones.
    model.will(plan(gate.failing(5, 2), count(4, 5)), plan(count(6) | {"id": 1}, count(7, 1) | {"id": 2}))
    run = api.start(plan(count(1), count(2, 1), gate.failing(3, 2), count(4, 3)))
    finished = api.until(run, "review")["steps"][:2]
    assert [each["status"] for each in finished] == ["succeeded"] * 2
    rewritten = plan(count(9) | {"id": 1}, count(2, 1))
    refusal = api.request("PUT", f"/runs/{run}/plan", {"version": 2, "plan": rewritten})
    assert (refusal.status_code, refusal.json()["code"]) == (409, "locked_step")
    api.approve(run, 2)
    assert api.until(run, "review")["version"] == 3
    api.approve(run, 3)
    state = api.until(run, "succeeded")
    assert state["replans"] == 2
    assert state["steps"][:2] == finished
    assert [(each["id"], each["output"]) for each in state["steps"][2:]] == [(6, "step 6"), (7, "step 7")]
    assert [gate.calls(id) for id in range(1, 8)] == [1, 1, 1, 0, 1, 1, 1]


def test_an_empty_replan_is_no_success(server, api, model, gate):
    server.policy.write_text(GOES_ON_IF_READ_ONLY)
    model.will(*[plan()] * 3)
    run = api.start(plan(gate.step(1, "count", held=False), gate.failing(2, 1), gate.step(3, "hold", 2, held=False)))
    state = api.until(run, "review")
    assert sorted(api.statuses(run)) == ["pending", "pending", "succeeded"]
    assert "no steps" in state["plan"]["explanation"]
    assert state["usage"]["calls"] == 3
    assert [gate.calls(1), gate.calls(2), gate.calls(3)] == [1, 1, 0]


def test_a_replan_that_adds_a_write_waits_for_review_with_its_cause_and_diff(server, api, model, gate):
    server.policy.write_text(GOES_ON_IF_READ_ONLY)
    model.will(plan(step(2, "write_file", path="reports/e9.md", content="New"), explanation="Write it instead."))
    run = api.start(plan(gate.failing(1)))
    assert api.until(run, "review")["version"] == 2
    record = api.last(run, "plan.replanned")
    assert (record["trigger"], record["failed"], record["explanation"]) == ("unmet", [1], "Write it instead.")
    assert "what never comes" in record["error"]
    assert [(each["step"], each["kind"]) for each in record["diff"]["steps"]] == [(1, "removed"), (2, "added")]
    assert not (server.workspace / "reports/e9.md").exists()
    api.approve(run, 2)
    api.until(run, "succeeded")
    assert (server.workspace / "reports/e9.md").read_text() == "New"


def test_a_step_that_always_fails_ends_the_run_after_max_replans_with_its_results(server, api, model, gate):
    server.policy.write_text("max_replans = 2\n" + GOES_ON_IF_READ_ONLY)
    model.will(*[plan(gate.failing(2) | {"id": id, "depends_on": [1]}) for id in (3, 4, 5)])
    run = api.start(plan(gate.step(1, "count", held=False), gate.failing(2, 1)))
    state = api.until(run, "failed")
    assert "max_replans" in state["error"]
    assert (state["replans"], len(model.requests)) == (2, 2)
    assert (by_id(state)[1]["status"], by_id(state)[1]["output"]) == ("succeeded", "step 1")
    assert [gate.calls(1), gate.calls(2)] == [1, 3]


def test_planning_goes_on_while_every_execution_worker_is_busy(api, model, gate):
    runs = [api.start(plan(gate.step(id, "hold"))) for id in range(1, WORKERS + 4)]

    def held():
        return sum(gate.calls(id) for id in range(1, len(runs) + 1))

    wait_for(lambda: held() >= WORKERS, "every worker to be busy")
    model.will(plan(step(1, "wait", seconds=0)))
    assert len(api.until(api.submit(), "review")["steps"]) == 1
    assert held() == WORKERS
    gate.open()
    for run in runs:
        api.until(run, "succeeded")


def test_cancel_stops_a_read_and_a_model_stream_but_keeps_a_side_effects_outcome(api, model, gate, never):
    model.will(say("The start of", never, " an answer."))
    steps = [gate.step(1, "hold"), step(2, "synthesize"), gate.step(3, "count"), gate.step(4, "count", 3)]
    run = api.start(plan(*steps))
    wait_for(lambda: gate.calls(1) and model.requests and gate.calls(3), "three calls to be under way")
    assert api.call("POST", f"/runs/{run}/cancel")["status"] == "cancelled"
    wait_for(lambda: api.statuses(run) == ["cancelled", "cancelled", "running", "cancelled"], "the reads to stop")
    gate.open()
    wait_for(lambda: api.statuses(run)[2] != "running", "the side effect to end")
    state = api.run(run)
    assert (state["status"], by_id(state)[3]["status"], by_id(state)[3]["output"]) == (
        "cancelled",
        "succeeded",
        "step 3",
    )
    assert state["usage"]["calls"] == 1
    assert [gate.calls(1), gate.calls(3), gate.calls(4)] == [1, 1, 0]


def test_cancel_stops_the_planners_stream(api, model, never):
    model.will(say('{"steps": [', never, "]}"))
    run = api.submit()
    wait_for(lambda: model.requests, "the planner's call")
    api.call("POST", f"/runs/{run}/cancel")
    wait_for(lambda: "call.failed" in api.kinds(run), "the call to be stopped")
    state = api.run(run)
    assert (state["status"], state["version"], state["usage"]["calls"]) == ("cancelled", None, 1)


def test_there_is_no_replan_until_an_unknown_step_is_settled(server, api, model, gate):
    model.will(plan(gate.step(3, "hold", held=False)))
    run = api.start(plan(gate.step(1, "count"), gate.failing(2)))
    wait_for(lambda: gate.calls(1) and api.statuses(run) == ["running", "failed"], "one step to fail")
    server.worker().kill()
    api.until(run, "waiting")
    assert api.statuses(run) == ["unknown", "failed"]
    assert not model.requests
    api.decide(run, 1, "done")
    api.until(run, "review")
    kinds = api.kinds(run)
    assert kinds.index("step.settled") < kinds.index("run.replanning")
    api.approve(run, 2)
    api.until(run, "succeeded")
    assert [gate.calls(1), gate.calls(3)] == [1, 1]
    assert "Verified" in server.command("verify").stdout
