"""Who may decide on an outside agent's call, and what an agent token cannot do."""

from dataclasses import replace

import pytest

from runs.actions.users import set_enabled
from runs.audit.ledger import SYSTEM
from runs.models.notices import Notice
from runs.notifications.text import is_answered
from tests.support.helpers import plan, step
from tests.support.inline import Member, refusal
from tests.support.outside import Agent, write_policy

pytestmark = pytest.mark.usefixtures("sound_record")

WEB = {"service": "web", "replicas": 6}
FEWER = WEB | {"replicas": 3}


@pytest.fixture
def agent(home, requester):
    """Its first call waits."""
    write_policy(home.policy)
    agent = Agent(requester)
    agent.begin()
    agent.ask("scale", **WEB)
    return agent


@pytest.fixture
def second(home):
    return Member("second", "operator")


def test_an_edit_and_its_comment_reach_the_agent(agent, operator):
    agent.decided_by(operator, args=FEWER, comment="Three will do")
    answer = agent.ask("scale", "k1", **WEB)
    assert (answer["decision"], answer["args"]) == ("allow", FEWER)
    assert "changed the arguments" in answer["message"]
    assert "operator: Three will do" in answer["message"]
    assert operator.kinds(agent.run)[1:] == ["plan.departed", "outside.edited", "outside.approved", "outside.allowed"]


def test_a_refusal_tells_the_model_why_and_leaves_the_run_going(agent, operator):
    agent.decided_by(operator, "deny", comment="Not today")
    assert agent.answer() == {"decision": "deny", "args": WEB, "message": "operator refused this call: Not today"}
    assert (agent.state["status"], refusal(agent.decided_by(operator))) == ("running", (409, "wrong_state"))


def test_an_edit_that_the_policy_blocks_changes_nothing(agent, operator):
    assert refusal(agent.decided_by(operator, args=WEB | {"replicas": "many"})) == (422, "blocked")
    assert refusal(agent.decided_by(operator, "deny", args=FEWER)) == (422, "invalid_request")
    assert [(call["args"], call["revision"]) for call in agent.calls] == [(WEB, 1)]


def test_two_people_allow_the_same_arguments_and_an_edit_starts_the_count_again(agent, operator, second, home):
    write_policy(home.policy, "approvals = 2")
    assert agent.decided_by(operator).json()["decision"] == "pending"
    assert refusal(agent.decided_by(operator)) == (409, "already_approved")
    assert agent.decided_by(second, args=FEWER).json()["decision"] == "pending"
    assert refusal(agent.decided_by(operator, revision=1)) == (409, "stale_call")
    answer = agent.decided_by(operator, revision=2).json()
    assert (answer["decision"], answer["args"]) == ("allow", FEWER)


def test_the_approval_of_someone_who_has_been_disabled_does_not_count(agent, operator, second, home):
    write_policy(home.policy, "approvals = 2")
    agent.decided_by(operator)
    set_enabled(SYSTEM, operator.user, enabled=False)
    assert agent.decided_by(second).json()["decision"] == "pending"


def test_without_self_approval_neither_the_owner_nor_an_editor_allows(operator, second, admin, home):
    write_policy(home.policy, "self_approval = false")
    agent = Agent(operator)
    agent.begin()
    agent.ask("scale", **WEB)
    assert refusal(agent.decided_by(operator)) == (403, "self_approval")
    assert agent.decided_by(second, args=FEWER).json()["decision"] == "pending"
    assert refusal(agent.decided_by(second)) == (403, "self_approval")
    assert agent.decided_by(admin).json()["decision"] == "allow"


def test_an_unlisted_tool_needs_an_admins_override(agent, operator, admin):
    assert agent.decision("reboot", host="a") == "pending"
    assert refusal(agent.decided_by(operator)) == (422, "blocked")
    assert refusal(agent.decided_by(operator, override="Needed")) == (403, "forbidden")
    assert agent.decided_by(admin, override="Needed").json()["decision"] == "allow"
    assert agent.decision("reboot", host="a") == "pending"


def test_a_step_passes_with_its_plans_override_but_not_past_a_new_finding(agent, admin, home):
    write_policy(home.policy, allow='["announce"]')
    agent.begin(plan(step(1, "scale", **WEB), step(2, "announce", text="Hi")))
    admin.approve(agent.run, override="Needed")
    write_policy(home.policy, allow='["status"]')
    assert (agent.decision("scale", **WEB), agent.decision("announce", text="Hi")) == ("allow", "pending")


def test_a_departure_is_told_to_the_team_until_it_is_decided(agent, operator, settings):
    settings.AGENTUI = replace(settings.AGENTUI, notify_urls=("json://127.0.0.1:9",))
    agent.ask("announce", text="Hi")
    notice = Notice.objects.get()
    assert (notice.occasion, is_answered(notice)) == ("plan.departed", False)
    for key in ("k1", "k2"):
        agent.decided_by(operator, "deny", key)
    assert is_answered(notice)


def test_an_admins_agent_token_decides_nothing(admin, home):
    write_policy(home.policy, 'preview = "everyone"', allow='["*"]')
    agent = Agent(admin)
    read = plan(step(1, "read_file", path="README.md"))
    own = agent.api.call("POST", "/runs", {"task": "A", "plan": read, "preview": True})
    assert (own["status"], own["preview"]) == ("review", None)
    for action in ("approve", "reject", "preview"):
        assert agent.api.post(own["id"], action, version=1).status_code == 403
    agent.begin()
    agent.ask("scale", **WEB)
    for response in (
        *(agent.decided_by(agent.api, decision) for decision in ("allow", "deny")),
        *(agent.api.post(agent.run, action) for action in ("pause", "resume")),
    ):
        assert (response.status_code, "agent token" in response.json()["message"].lower()) == (403, True)
    assert agent.api.request("GET", "/system/export").status_code == 403


def test_an_agent_token_reaches_no_other_run(agent, requester, admin):
    in_person = admin.submit(plan(step(1, "read_file", path="README.md")))
    for stranger in (Agent(requester), Agent(admin)):
        assert stranger.api.call("GET", "/runs")["count"] == 0
        for run in (agent.run, in_person):
            for method, path, body in (
                *(("GET", path, None) for path in ("", "/events", "/export", "/calls", "/calls/k1")),
                ("POST", "/calls", {"key": "k1", "tool": "scale", "args": WEB}),
                *(("POST", path, {}) for path in ("/calls/k1/result", "/finish", "/cancel")),
            ):
                assert stranger.api.request(method, f"/runs/{run}{path}", body).status_code == 404, path


def test_two_agents_of_one_person_do_not_share_an_idempotency_key(requester):
    body, key = {"task": "A", "external": True}, {"Idempotency-Key": "same"}
    first, other = Agent(requester), Agent(requester)
    ids = [each.api.request("POST", "/runs", body, **key).json()["id"] for each in (first, first, other)]
    assert ids[0] == ids[1] != ids[2]


def test_a_reviewer_cannot_ask_or_report_in_the_agents_name(agent, operator):
    for action, body in (("calls", {"key": "a", "tool": "status"}), ("calls/k1/result", {}), ("finish", {})):
        assert refusal(operator.post(agent.run, action, **body)) == (403, "forbidden")
