"""Rules that ask for the approval of a group, for the calls of an outside agent."""

import pytest

from runs.actions.groups import change_groups
from runs.audit.ledger import SYSTEM
from runs.web.presenters.lists import waiting_for
from tests.support.grants import ANY, grant
from tests.support.helpers import plan, step
from tests.support.inline import Member, refusal
from tests.support.outside import Agent, write_policy
from tests.support.pages import said

LARGE = """[[rules]]
name = "large"
tool = "scale"
require = { properties = { replicas = { maximum = 5 } } }
approvers = "platform"
"""
SCALE = plan(step(1, "scale", service="web", replicas=9))

pytestmark = pytest.mark.usefixtures("sound_record")


@pytest.fixture
def pat(home):
    write_policy(home.policy, rest=LARGE)
    member = Member("pat", "operator")
    change_groups(SYSTEM, member.user, add=["platform"])
    return member


@pytest.fixture
def agent(requester):
    return Agent(requester)


def test_a_departure_waits_for_the_group(agent, pat, operator):
    run = agent.begin()
    assert agent.decision("scale", service="web", replicas=9) == "pending"
    assert [waiting_for(member.user).count() for member in (pat, operator)] == [1, 0]
    assert "It needs an approval from the group platform" in said(operator.pages.get(f"/runs/{run}"))
    assert agent.decided_by(operator).json()["decision"] == "pending"
    assert refusal(agent.decided_by(operator)) == (409, "already_approved")
    assert agent.decided_by(pat).json()["decision"] == "allow"
    assert pat.events(run, "outside.approved")[-1]["data"]["for_groups"] == ["platform"]


def test_an_edit_is_judged_as_it_then_stands(agent, pat, operator):
    agent.begin()
    for asked, edited, decision in ((9, 3, "allow"), (3, 9, "pending")):
        agent.ask("scale", service="web", replicas=asked)
        assert agent.decided_by(operator, args={"service": "web", "replicas": edited}).json()["decision"] == decision


def test_a_step_that_the_group_approved_needs_nobody(agent, pat):
    agent.begin(SCALE, pat)
    assert agent.decision("scale", service="web", replicas=9) == "allow"


def test_a_step_that_the_group_has_not_seen_is_confirmed_by_it(home, agent, pat, operator):
    write_policy(home.policy)
    agent.begin(SCALE, operator)
    write_policy(home.policy, rest=LARGE)
    assert agent.decision("scale", service="web", replicas=9) == "pending"
    assert refusal(agent.decided_by(operator)) == (403, "not_in_group")
    agent.decided_by(pat)
    assert agent.answer()["decision"] == "allow"


def test_a_grant_does_not_stand_in_for_the_group(agent, pat):
    grant(pat, "scale", {"service": ANY, "replicas": ANY}, run=agent.begin())
    assert [agent.decision("scale", service="web", replicas=count) for count in (3, 9)] == ["allow", "pending"]
