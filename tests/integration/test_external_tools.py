import json

import pytest

from tests.support.helpers import plan, step
from tests.support.inline import codes, work

SEND = {"name": "send_mail", "inputSchema": {"type": "object", "required": ["to"]}}
OWN_SEARCH = {"name": "search", "inputSchema": {"type": "object", "required": ["terms"]}}


@pytest.fixture(autouse=True)
def _external(policy, home):
    policy(tools='external = "tools.json"\npath_args = { "*" = [] }')
    (home.data / "tools.json").write_text(json.dumps({"tools": [SEND, OWN_SEARCH]}))


def elsewhere(member, plan):
    return member.call("POST", "/runs", {"task": "A task", "plan": plan, "execute": False})


def test_external_tools_are_only_for_plans_that_run_elsewhere(operator):
    mail = plan(step(1, "send_mail", to="team"), step(2, "list_files"))
    assert operator.approve(elsewhere(operator, mail)["id"])["status"] == "approved"
    [finding] = operator.run(operator.submit(mail))["findings"]
    assert "`execute: false`" in finding["message"]


def test_external_tool_wins_over_a_built_in_one_of_its_name_only_there(operator):
    assert codes(elsewhere(operator, plan(step(1, "search", terms=[])))) == []
    assert codes(operator.run(operator.submit(plan(step(1, "search", query="a"))))) == []


def test_broken_file_blocks_only_plans_that_run_elsewhere(operator, home):
    (home.data / "tools.json").write_text("{")
    assert "tools.external" in elsewhere(operator, plan(step(1, "list_files")))["findings"][0]["message"]
    assert operator.execute(plan(step(1, "list_files")))["status"] == "succeeded"


def test_planner_is_offered_them(operator, claude):
    claude.will(plan(step(1, "send_mail", to="team")))
    run = elsewhere(operator, None)["id"]
    work()
    assert (codes(operator.run(run)), "send_mail" in claude.requests[0]["system"][0]["text"]) == ([], True)


def test_external_step_has_its_form_and_can_be_edited_on_the_page(operator):
    run = elsewhere(operator, plan(step(1, "send_mail", to="team")))["id"]
    assert "Has a side effect" in operator.pages.get(f"/runs/{run}").text
    operator.pages.post(f"/runs/{run}/steps/1", {"version": 1, "arg.to": "all"})
    assert operator.events(run, "plan.edited")[0]["data"]["findings"] == []
    assert operator.run(run)["plan"]["steps"][0]["args"] == {"to": "all"}
