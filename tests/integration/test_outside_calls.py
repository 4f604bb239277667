"""The gate's one rule, results and finishing."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone
from django_q.models import OrmQ

from runs.actions.forgetting import Removal, forget
from runs.actions.restoring import take_back
from runs.audit.ledger import SYSTEM
from runs.models import Content, OutsideCall, Run
from tests.support.helpers import ROOT, plan, step
from tests.support.inline import codes, refusal, statuses
from tests.support.outside import Agent, let_the_reaper_look, write_policy

pytestmark = pytest.mark.usefixtures("sound_record")

WEB = {"service": "web", "replicas": 6}
PLAN = plan(step(1, "scale", **WEB), step(2, "announce", 1, text="Scaled"))
LATE = plan(step(1, "status", service="web"), step(2, "announce", text="${steps.1.health}"))
FEW = '[[rules]]\nname = "few"\ntool = "scale"\nrequire = { properties = { replicas = { maximum = 10 } } }\n'
TAU = ROOT.parent / "shared/data/tau-airline"


@pytest.fixture
def agent(home, requester):
    write_policy(home.policy, rest=FEW)
    return Agent(requester)


def overdue():
    OutsideCall.objects.filter(state="allowed").update(due_at=timezone.now() - timedelta(seconds=1))
    let_the_reaper_look()


def test_a_run_that_keeps_to_its_plan_needs_one_approval_and_no_worker(agent, operator):
    agent.begin(PLAN)
    assert agent.state["status"] == "review"
    operator.call("POST", f"/runs/{agent.run}/approve", {"version": 1})
    assert agent.ask("scale", **WEB) == {"decision": "allow", "args": WEB, "message": ""}
    assert statuses(agent.state) == ["running", "running", "pending"]
    agent.report(output={"replicas": 6})
    assert agent.decision("announce", text="Scaled") == "allow"
    agent.report()
    run = agent.finish(result="All done")
    assert (statuses(run), run["outcome"], run["result"]) == (["succeeded"] * 3, "done", "All done")
    assert (run["steps"][0]["output"], run["replans"], OrmQ.objects.count()) == ({"replicas": 6}, 0, 0)


def test_without_a_plan_reads_pass_and_side_effects_wait(agent, operator):
    agent.begin()
    assert (agent.state["status"], agent.decision("status", service="web")) == ("running", "allow")
    assert operator.events(agent.run, "outside.allowed")[0]["data"]["basis"] == "policy"
    answer = agent.ask("scale", **WEB)
    assert (answer["decision"], agent.state["status"]) == ("pending", "waiting")
    assert answer["message"].endswith(f"/runs/{agent.run}")


def test_a_key_names_one_call(agent, operator):
    agent.begin(PLAN, operator)
    assert [agent.decision("scale", "a", **WEB) for _ in range(2)] == ["allow", "allow"]
    other = agent.api.post(agent.run, "calls", key="a", tool="scale", args=WEB | {"replicas": 7})
    assert refusal(other) == (409, "key_reused")
    agent.report()
    assert (agent.decision("scale", "a", **WEB), agent.answer()["decision"], len(agent.calls)) == ("deny", "deny", 1)


@pytest.mark.parametrize(
    ("result", "reason"),
    [(None, "is already under way"), ({"output": 1}, "has already been done"), ({"error": "No"}, "and failed")],
)
def test_a_step_is_allowed_once(agent, operator, result, reason):
    agent.begin(PLAN, operator)
    agent.ask("scale", **WEB)
    if result:
        agent.report(**result)
    assert agent.decision("scale", **WEB) == "pending"
    assert reason in agent.calls[1]["cause"]["detail"]


def test_a_departure_is_a_replan_beside_the_step_that_it_resembles(agent, operator, home):
    write_policy(home.policy, "max_replans = 0")
    agent.begin(plan(step(1, "scale", service="db", replicas=2), step(2, "scale", **WEB)), operator)
    assert agent.decision("scale", service="web", replicas=7) == "pending"
    departed = operator.events(agent.run, "plan.departed")[0]["data"]
    assert departed["cause"]["detail"] == "It differs from step 2 in `replicas`."
    (change,) = departed["diff"]["steps"]
    assert [(f["field"], f["before"], f["after"]) for f in change["fields"]] == [("args.replicas", 6, 7)]
    assert (change["step"], agent.state["replans"]) == (2, 1)
    assert agent.decided_by(operator).json()["decision"] == "allow"
    assert statuses(agent.state) == ["running", "pending", "pending"]


def test_a_step_out_of_turn_goes_on_by_itself_once_its_dependency_is_done(agent, operator):
    agent.begin(PLAN, operator)
    assert agent.decision("announce", "early", text="Scaled") == "pending"
    assert agent.calls[0]["cause"]["detail"] == "It is step 2, which must wait for step 1."
    agent.ask("scale", **WEB)
    agent.report()
    let_the_reaper_look()
    assert [agent.calls[0][name] for name in ("state", "basis", "step")] == ["allowed", "plan", 2]


def test_a_step_that_a_person_allows_out_of_turn_is_used_up(agent, operator):
    agent.begin(PLAN, operator)
    agent.ask("announce", text="Scaled")
    agent.decided_by(operator)
    agent.report()
    agent.ask("scale", **WEB)
    agent.report()
    assert agent.decision("announce", text="Scaled") == "pending"


def test_a_failed_step_that_a_person_lets_run_again_frees_its_dependents(agent, operator):
    agent.begin(PLAN, operator)
    agent.ask("scale", **WEB)
    agent.report(error="Busy")
    agent.ask("scale", **WEB)
    agent.decided_by(operator)
    agent.report()
    assert agent.decision("announce", text="Scaled") == "allow"


def test_true_is_not_one_but_one_point_zero_is(agent, operator, home):
    write_policy(home.policy, allow='["*"]')
    agent.begin(plan(step(1, "scale", service="web", replicas=1)), operator)
    assert agent.decision("scale", service="web", replicas=True) == "deny"
    assert agent.decision("scale", service="web", replicas=1.0) == "allow"


def test_the_policy_denies_with_its_reason_and_the_run_goes_on(agent, operator, home):
    agent.begin(PLAN, operator)
    answer = agent.ask("scale", service="web", replicas=40)
    assert (answer["decision"], "rule `few`" in answer["message"]) == ("deny", True)
    assert refusal(agent.decided_by(operator)) == (409, "wrong_state")
    assert refusal(agent.api.post(agent.run, f"calls/{agent.key}/result", output=1)) == (409, "not_allowed")
    home.policy.write_text("[tools")
    assert agent.decision("status", service="web") == "deny"
    write_policy(home.policy, tools='deny = ["scale"]')
    assert (agent.decision("scale", **WEB), agent.state["status"]) == ("deny", "running")


def test_a_pending_call_is_denied_once_the_policy_denies_it(agent, operator, home):
    agent.begin()
    agent.ask("scale", **WEB)
    write_policy(home.policy, tools='deny = ["scale"]')
    assert refusal(agent.decided_by(operator)) == (422, "blocked")
    assert agent.answer()["decision"] == "deny"


def test_side_effects_are_held_under_review_and_while_paused(agent, operator):
    agent.begin(PLAN)
    assert (agent.decision("status", service="web"), agent.decision("scale", **WEB)) == ("allow", "pending")
    assert refusal(agent.decided_by(operator)) == (409, "wrong_state")
    operator.approve(agent.run)
    assert agent.answer()["decision"] == "allow"
    agent.report()
    operator.act(agent.run, "pause")
    assert (agent.decision("status", service="web"), agent.decision("announce", text="Scaled")) == ("allow", "pending")
    operator.act(agent.run, "resume")
    let_the_reaper_look()
    assert (agent.calls[-1]["state"], agent.state["replans"]) == ("allowed", 0)


def test_a_departure_that_is_allowed_during_a_pause_waits_for_its_end(agent, operator):
    agent.begin()
    agent.ask("scale", **WEB)
    operator.act(agent.run, "pause")
    assert agent.decided_by(operator).json()["decision"] == "pending"
    operator.act(agent.run, "resume")
    assert agent.answer()["decision"] == "allow"


def test_the_agent_is_held_to_the_plan_as_people_have_edited_it(agent, operator):
    agent.begin(PLAN)
    agent.ask("scale", **WEB)
    operator.edit(agent.run, plan(step(1, "scale", service="web", replicas=3)))
    operator.approve(agent.run)
    assert (agent.answer()["decision"], agent.calls[0]["state"]) == ("pending", "departed")
    assert agent.decision("scale", service="web", replicas=3) == "allow"


@pytest.fixture
def late(agent, operator):
    """The agent, once its step with a late argument waits."""
    agent.begin(LATE, operator)
    agent.ask("status", service="web")
    agent.report(output={"health": "good"})
    assert agent.decision("announce", text="good") == "pending"
    assert statuses(agent.state) == ["waiting", "succeeded", "waiting"]
    return agent


def test_late_arguments_are_confirmed_on_the_call(late, operator):
    assert late.decided_by(operator).json()["decision"] == "allow"
    assert (late.state["replans"], statuses(late.state)) == (0, ["running", "succeeded", "running"])


@pytest.mark.parametrize(("decision", "answer"), [("confirm", "allow"), ("skip", "deny"), ("reject", "deny")])
def test_late_arguments_are_decided_on_the_step_as_in_any_run(late, operator, decision, answer):
    operator.decide(late.run, 2, decision)
    assert late.answer()["decision"] == answer


def test_a_refused_confirmation_leaves_the_step_to_be_asked_again(late, operator):
    late.decided_by(operator, "deny")
    assert statuses(late.state) == ["running", "succeeded", "pending"]
    assert late.decision("announce", text="good") == "pending"


@pytest.mark.parametrize("is_refused", [False, True])
def test_a_confirmation_during_a_pause_lasts_unless_its_call_is_refused(late, operator, is_refused):
    operator.act(late.run, "pause")
    assert late.decided_by(operator).json()["decision"] == "pending"
    if is_refused:
        late.decided_by(operator, "deny")
    operator.act(late.run, "resume")
    assert late.answer()["decision"] == ("deny" if is_refused else "allow")
    assert late.decision("announce", text="good") == "pending"


def test_a_confirmation_covers_one_call(late, operator):
    first = late.key
    assert late.decision("announce", text="good") == "pending"
    late.decided_by(operator, key=first)
    assert [late.answer(key)["decision"] for key in (late.key, first)] == ["pending", "allow"]


def test_an_edited_confirmation_is_no_longer_the_step(late, operator):
    assert late.decided_by(operator, args={"text": "fine"}).json()["args"] == {"text": "fine"}
    assert statuses(late.state) == ["running", "succeeded", "pending"]


def test_a_read_that_the_policy_wants_confirmed_waits(agent, home):
    write_policy(home.policy, tools='confirm = ["status"]')
    agent.begin()
    assert agent.decision("status", service="web") == "pending"


def test_an_agents_own_tool_does_not_pass_as_a_built_in_read_of_its_name(agent, home):
    write_policy(home.policy, allow='["*"]')
    agent.begin()
    assert [agent.decision("search", query="x"), agent.decision("wait", seconds=1)] == ["pending", "pending"]
    assert [agent.decision("read_file", path=path) for path in ("README.md", ".env")] == ["allow", "deny"]


def test_only_an_agent_with_a_folder_is_taken_for_claude_code(agent, home):
    write_policy(home.policy, allow='["*"]')
    for body, decision in (({}, "pending"), ({"folder": "/home/ann/shop"}, "allow")):
        agent.begin(**body)
        assert agent.decision("TaskCreate", subject="Refund") == decision


def test_a_step_with_a_built_in_reads_name_is_a_side_effect_throughout(agent, operator, home):
    write_policy(home.policy, allow='["*"]')
    steps = [step(1, "status", service="web"), step(2, "wait", seconds="${steps.1.lag}"), step(3, "wait", seconds=1)]
    agent.begin(plan(*steps), operator)
    agent.ask("status", service="web")
    agent.report(output={"lag": 5})
    assert agent.decision("wait", seconds=5) == "pending"
    take_back(timezone.now(), 2)
    operator.act(agent.run, "resume")
    assert agent.decision("wait", seconds=1) == "pending"


def test_arguments_are_never_references(agent, operator):
    agent.begin(LATE, operator)
    args = {"text": "${steps.1.health} $${x}"}
    assert agent.decision("announce", **args) == "pending"
    assert agent.decided_by(operator).json()["args"] == args


def test_a_call_with_no_result_becomes_unknown_and_a_late_result_settles_it(agent, operator):
    agent.begin(PLAN, operator)
    agent.ask("scale", "a", **WEB)
    overdue()
    assert (statuses(agent.state), agent.answer()["decision"]) == (["waiting", "unknown", "pending"], "deny")
    assert agent.decision("scale", **WEB) == "pending"
    assert "Call 1 was the same" in agent.calls[1]["cause"]["detail"]
    agent.report("a")
    assert statuses(agent.state)[1] == "succeeded"


def test_a_person_can_let_an_unknown_step_run_again(agent, operator):
    agent.begin(PLAN, operator)
    agent.ask("scale", **WEB)
    overdue()
    operator.decide(agent.run, 1, "retry")
    assert agent.decision("scale", **WEB) == "allow"


def test_a_result_can_be_sent_again_but_not_changed(agent):
    agent.begin()
    agent.ask("status", service="web")
    for _ in range(2):
        agent.report(output="x" * 1_100_000)
    assert refusal(agent.api.post(agent.run, "calls/k1/result", output="y")) == (409, "already_reported")
    assert agent.calls[0]["output"].endswith("longer than 1 MB]")
    assert agent.api.kinds(agent.run, "outside.") == ["outside.allowed", "outside.succeeded"]


def test_finishing_shows_what_was_not_done_and_ends_every_call(agent, operator):
    agent.begin(PLAN, operator)
    agent.ask("scale", **WEB)
    agent.ask("announce", text="Other")
    run = agent.finish()
    assert (statuses(run), run["outcome"]) == (["succeeded", "unknown", "cancelled"], "partly_done")
    assert [(gap["kind"], gap["step"]) for gap in run["missing"]] == [("not_done", 1), ("not_done", 2)]
    assert [call["state"] for call in agent.calls] == ["unknown", "denied"]
    assert agent.decision("status", service="web") == "deny"
    assert refusal(agent.api.post(agent.run, "finish")) == (409, "wrong_state")


def test_a_finished_run_says_which_step_failed(agent, operator):
    agent.begin(PLAN, operator)
    agent.ask("scale", **WEB)
    agent.report(error="No capacity")
    missing = [(gap["kind"], gap["text"].rpartition(") ")[2]) for gap in agent.finish()["missing"]]
    assert missing == [("not_done", "failed."), ("not_done", "was not reported as done.")]


def test_a_finished_run_leaves_the_reaper_nothing_to_look_at(agent, operator):
    agent.begin(PLAN, operator)
    agent.ask("scale", "a", **WEB)
    agent.ask("announce", text="Other")
    agent.report("a")  # which makes the waiting call due
    agent.finish()
    assert not OutsideCall.objects.exclude(due_at=None).exists()


def test_a_run_finishes_as_failed_with_an_error_and_as_cancelled_before_approval(agent):
    agent.begin()
    failed = agent.finish(error="Exit 3")
    assert (failed["status"], failed["error"]) == ("failed", "Exit 3")
    agent.begin(PLAN)
    assert agent.finish()["status"] == "cancelled"


def test_ending_the_run_denies_its_calls_and_still_takes_their_results(agent, operator):
    agent.begin(PLAN, operator)
    agent.ask("scale", "allowed", **WEB)
    agent.ask("announce", "waiting", text="Other")
    operator.act(agent.run, "cancel")
    let_the_reaper_look()
    assert [agent.answer(key)["decision"] for key in ("allowed", "waiting")] == ["deny", "deny"]
    agent.report("allowed")
    assert [call["state"] for call in agent.calls] == ["succeeded", "denied"]


def test_a_silent_run_expires_and_each_call_puts_that_off(agent):
    agent.begin()
    first = Run.objects.get().expires_at
    agent.ask("status", service="web")
    assert Run.objects.get().expires_at > first
    Run.objects.update(expires_at=timezone.now())
    let_the_reaper_look()
    assert (agent.state["status"], agent.api.events(agent.run)[-1]["data"]) == ("expired", {"silent": True})


def test_a_restore_trusts_no_open_call(agent, operator):
    agent.begin(PLAN, operator)
    agent.ask("announce", text="Other")
    take_back(timezone.now(), 2)
    assert (statuses(agent.state), agent.answer()["decision"]) == (["waiting", "unknown", "unknown"], "deny")
    operator.act(agent.run, "resume")
    assert agent.decision("scale", **WEB) == "pending"


def test_a_call_with_a_known_secret_is_denied_and_no_secret_is_stored(agent):
    agent.begin()
    assert agent.decision("status", service=agent.api.token) == "deny"
    agent.ask("status", service="web")
    agent.report(output=f"token={agent.api.token}")
    assert agent.calls[1]["output"] == "token=[secret]"
    assert not Content.objects.filter(body__contains=agent.api.token[10:]).exists()


def test_retention_removes_all_that_calls_held(agent, operator):
    agent.begin(PLAN, operator)
    agent.ask("announce", text="private 1")
    agent.decided_by(operator, args={"text": "private 2"}, comment="private 3")
    agent.report(output="private 4")
    agent.finish(result="private 5")
    removal = Removal.by_age(0)
    forget(SYSTEM, removal.chains[0], removal)
    assert not Content.objects.filter(body__contains="private").exists()
    assert (agent.calls[0]["args"], agent.state["content_removed"]) == ({}, True)


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ({"key": ""}, 422, "`key`"),
        ({"key": "a/b"}, 422, "`key`"),
        ({"key": ".."}, 422, "`key`"),
        ({"tool": ""}, 422, "`tool`"),
        ({"tool": "a\0"}, 422, "`tool`"),
        ({"args": []}, 422, "`args`"),
        ({"args": {"id": 2**60}}, 422, "as text"),
        ({"args": {"text": "\ud800"}}, 422, "`args`"),
        ({"args": {"\ud800": "a"}}, 422, "`args`"),
        ({"args": {"text": "x" * 1_000_001}}, 413, "limit"),
        ({"args": {"a": json.loads("[" * 40 + "]" * 40)}}, 413, "nested"),
        ({"arguments": {}}, 422, "`arguments`"),
    ],
)
def test_a_bad_call_is_refused_with_its_cause_and_leaves_nothing(agent, body, status, named):
    agent.begin()
    response = agent.api.post(agent.run, "calls", **{"key": "a", "tool": "announce", "args": {}} | body)
    assert (response.status_code, named in response.json()["message"], agent.calls) == (status, True, [])


def test_only_external_runs_take_calls_and_their_plans_have_no_loops(agent, requester):
    ordinary = requester.call("POST", "/runs", {"task": "A", "plan": PLAN, "execute": False})["id"]
    assert refusal(requester.post(ordinary, "calls", key="a", tool="status")) == (409, "not_external")
    agent.begin(plan(step(1, "status", service="${item}") | {"for_each": ["a"]}))
    assert "invalid_plan" in codes(agent.state)
    for more in ({"preview": True}, {"mode": "explore"}):
        assert agent.api.request("POST", "/runs", {"task": "A", "external": True} | more).status_code == 422


@pytest.mark.slow
@pytest.mark.skipif(not TAU.exists(), reason="needs the tau-airline data set in ../shared/data")
def test_tau_airline_passes_its_reads_and_planned_calls_and_no_departure(home, requester, operator):
    names = [tool["name"] for tool in json.loads((TAU / "tools.json").read_text())["tools"]]
    reads = [name for name in names if not name.startswith(("book", "cancel", "send", "update"))]
    lists = {"allow": names, "read_only": reads, "external": str(TAU / "tools.json")}
    home.policy.write_text("[tools]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in lists.items()))
    agent, passed = Agent(requester), {"read": [], "planned": [], "departure": []}
    for recorded in map(json.loads, (TAU / "runs.jsonl").read_text().splitlines()):
        steps = [{"id": n, "tool": each["tool"], "args": each["args"]} for n, each in enumerate(recorded["plan"], 1)]
        agent.begin(plan(*steps), operator) if steps else agent.begin()
        for call in recorded["calls"]:
            decision = agent.decision(call["tool"], **call["args"])
            passed[call["label"]].append(decision == "allow")
            if decision == "allow":
                agent.report(**{"error" if call["failed"] else "output": "As recorded"})
            elif decision == "pending":
                agent.decided_by(operator, "deny")
        agent.finish()
    counts = {label: (sum(allowed), len(allowed)) for label, allowed in passed.items()}
    assert counts == {"read": (451, 451), "planned": (46, 46), "departure": (0, 75)}
