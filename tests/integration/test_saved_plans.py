from dataclasses import replace

import pytest

from runs.actions.tokens import create_token
from runs.audit.ledger import SYSTEM
from runs.models import Event, SavedPlan
from tests.support.helpers import plan, step
from tests.support.inline import Member, refusal
from tests.support.messages import KEY
from tests.support.recurring import REPORT, TOMORROW, approve_standing, edit, save, schedule, start

pytestmark = pytest.mark.usefixtures("sound_record")


def test_a_runs_plan_is_saved_and_started_with_another_value_and_no_planner(operator, claude, home):
    source = plan(step(1, "write_file", path="reports/spring.md", content="About spring"))
    first = operator.submit(source, "Write about spring")
    body = {"run": first, "name": "Seasons", "inputs": [{"name": "season", "default": "spring"}]}
    saved = operator.call("POST", "/saved-plans", body)["id"]
    run = start(operator, saved, season="${steps.1}")
    assert (run["status"], run["task"], run["preview"]["status"]) == ("review", "Write about ${steps.1}", "ready")
    assert not (home.workspace / "reports").exists()
    assert operator.approve(run["id"], preview=run["preview"]["hash"])["status"] == "succeeded"
    assert (home.workspace / "reports/${steps.1}.md").read_text() == "About ${steps.1}"
    assert claude.requests == []
    submitted = operator.events(run["id"])[0]["data"]
    assert (submitted["saved"]["version"], submitted["inputs"]) == (1, {"season": "${steps.1}"})


def test_each_edit_is_a_version_and_a_stale_one_changes_nothing(operator):
    saved = save(operator)
    assert edit(operator, saved)["version"] == 1
    assert edit(operator, saved, name="Monday report")["version"] == 2
    assert operator.call("GET", f"/saved-plans/{saved}?version=1")["name"] == "Weekly report"
    for method, path, body in (
        ("PUT", "", REPORT),
        ("POST", "/runs", {}),
        ("POST", "/standing-approvals", {"until": TOMORROW}),
    ):
        assert refusal(operator.request(method, f"/saved-plans/{saved}{path}", body | {"version": 1})) == (
            409,
            "stale_version",
        )


def test_an_export_is_imported_as_the_same_plan(operator):
    saved = save(operator)
    exported = b"".join(operator.request("GET", f"/saved-plans/{saved}/export").streaming_content).decode()
    assert refusal(operator.request("POST", "/saved-plans", exported)) == (409, "name_taken")
    assert operator.request("DELETE", f"/saved-plans/{saved}").status_code == 204
    operator.call("POST", "/saved-plans", exported)
    assert len({each.version.document.hash for each in SavedPlan.objects.all()}) == 1
    assert [each["id"] for each in operator.call("GET", "/saved-plans")["items"]] == [saved + 1]


def test_removing_a_plan_waits_for_its_schedules_and_revokes_its_approvals(operator):
    saved = save(operator)
    approve_standing(operator, saved)
    weekly = schedule(operator, saved_plan=saved)
    assert refusal(operator.request("DELETE", f"/saved-plans/{saved}")) == (409, "has_schedules")
    operator.request("DELETE", f"/schedules/{weekly}")
    assert operator.request("DELETE", f"/saved-plans/{saved}").status_code == 204
    assert operator.call("GET", "/standing-approvals")["items"] == []


def test_a_requester_cannot_save_a_plan_that_is_hidden_from_them(requester, operator):
    run = requester.call("POST", "/runs", {"task": "Summarize README.md", "preview": True})["id"]
    operator.act(run, "preview")
    assert refusal(requester.request("POST", "/saved-plans", {"name": "Mine", "run": run})) == (409, "wrong_state")


def test_a_known_secret_is_refused_rather_than_stored_as_a_mask(operator, settings):
    saved = save(operator)
    settings.AGENTUI = replace(settings.AGENTUI, api_key=KEY)
    answers = (
        operator.request("POST", "/saved-plans", REPORT | {"name": "Other", "task": KEY}),
        operator.request("POST", f"/saved-plans/{saved}/runs", {"inputs": {"word": KEY}}),
    )
    assert [refusal(each) for each in answers] == [(422, "holds_secret")] * 2


def test_an_agent_token_can_neither_save_start_schedule_nor_approve(home):
    agent = Member("ann", "admin")
    saved = save(agent)
    weekly, standing = schedule(agent, saved_plan=saved), approve_standing(agent, saved)
    agent.token, events = create_token(SYSTEM, agent.user, for_agent=True), Event.objects.count()
    times = {"cron": "@daily", "zone": "UTC"}
    for method, path, body in (
        ("POST", "/saved-plans", REPORT | {"name": "Other"}),
        ("PUT", f"/saved-plans/{saved}", REPORT | {"name": "Other", "version": 1}),
        ("POST", f"/saved-plans/{saved}/runs", {}),
        ("POST", f"/saved-plans/{saved}/standing-approvals", {"version": 1, "until": TOMORROW}),
        ("POST", f"/standing-approvals/{standing}/revoke", {}),
        ("POST", "/schedules", times | {"task": "A task"}),
        ("PUT", f"/schedules/{weekly}", times),
        ("POST", f"/schedules/{weekly}/pause", {}),
    ):
        assert agent.request(method, path, body).status_code in (403, 404), path
    assert Event.objects.count() == events
