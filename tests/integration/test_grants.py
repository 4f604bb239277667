"""Grants: what they cover, who gives them, and how they end."""

from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from runs.actions.forgetting import Removal, forget
from runs.actions.outside.grant_records import revoke_restored_grants
from runs.actions.restoring import take_back
from runs.actions.users import set_role
from runs.audit.ledger import SYSTEM
from runs.models import Chain, Event, Grant, OutsideCall, Role
from runs.state.events import entries
from runs.state.sentences import sentence
from tests.support.grants import ANY, command, day, exact, give, grant, path, statuses
from tests.support.helpers import plan, step
from tests.support.inline import Member, refusal
from tests.support.outside import Agent, let_the_reaper_look, write_policy
from tests.support.projects import serve_with

pytestmark = pytest.mark.usefixtures("sound_record")

WEB = {"service": exact("web"), "replicas": ANY}


@pytest.fixture
def agent(home, requester):
    write_policy(home.policy)
    agent = Agent(requester)
    agent.begin()
    return agent


@pytest.fixture
def second(home):
    return Member("second", "operator")


def scale(agent, replicas=2, service="web"):
    return agent.decision("scale", service=service, replicas=replicas)


def said(**where):
    return [sentence(each) for each in entries(Event.objects.filter(**where).order_by("pk"))]


def test_a_grant_releases_what_waits_and_covers_no_more_than_it_names(agent, operator):
    assert [scale(agent), scale(agent, service="db")] == ["pending", "pending"]
    given = grant(operator, "scale", WEB, run=agent.run)
    assert [(call["state"], call["basis"], call["grant"]) for call in agent.calls] == [
        ("allowed", "grant", given),
        ("departed", None, None),
    ]
    assert [scale(agent, 9), scale(agent, service="Web")] == ["allow", "pending"]
    assert agent.decision("announce", text="web") == "pending"
    assert said(kind="grant.given") == [f"operator gave grant {given} for `scale`, for this run"]
    assert said(kind="outside.allowed")[0].startswith(f"Call 1 was allowed by grant {given}: ")
    agent.begin()
    assert scale(agent) == "pending"


def test_an_argument_that_is_not_named_must_not_be_given_and_true_is_not_one(agent, operator, home):
    write_policy(home.policy, allow='["*"]')
    grant(operator, "deploy", {"count": exact(1), "note": ANY}, run=agent.run)
    asked = [{"count": 1}, {"count": 1, "note": []}, {"count": 1, "force": False}, {"count": True}, {}]
    assert [agent.decision("deploy", **args) for args in asked] == ["allow", "allow", "pending", "pending", "pending"]


def test_a_grant_until_a_date_is_for_one_persons_agents_and_expires(agent, operator, second):
    other = Agent(second)
    other.begin()
    assert [scale(agent), scale(other)] == ["pending", "pending"]
    given = grant(operator, "scale", WEB, until=day(30), owner="requester")
    assert [each.calls[0]["state"] for each in (agent, other)] == ["allowed", "departed"]
    agent.begin()
    assert scale(agent) == "allow"
    assert said(chain=Chain.SYSTEM, kind="grant.given")[0].startswith(
        f"operator gave grant {given} for `scale`, to the agents of requester until "
    )
    Grant.objects.update(expires_at=timezone.now())
    assert (scale(agent), statuses(operator), operator.call("GET", "/grants")["items"]) == ("pending", ["expired"], [])


def test_a_grant_until_a_date_does_not_follow_its_project_to_another_workspace(agent, operator, tmp_path):
    grant(operator, "scale", WEB, until=day(0), owner="requester")
    (tmp_path / "other").mkdir()
    serve_with(workspace=tmp_path / "other")
    agent.begin()
    assert (scale(agent), statuses(operator)) == ("pending", ["void"])


def test_a_revoked_grant_covers_nothing_and_one_for_a_run_ends_with_it(agent, operator, second):
    given = grant(operator, "scale", WEB, run=agent.run)
    second.call("POST", f"/grants/{given}/revoke")
    assert scale(agent) == "pending"
    assert refusal(operator.request("POST", f"/grants/{given}/approve")) == (409, "wrong_state")
    grant(operator, "announce", {"text": ANY}, run=agent.run)
    agent.finish()
    assert statuses(operator) == ["revoked", "expired"]
    assert refusal(give(operator, "scale", WEB, run=agent.run)) == (409, "wrong_state")


@pytest.mark.parametrize("lasting", [False, True])
def test_it_needs_a_plans_approvals_from_people_who_still_have_the_right(agent, operator, second, admin, home, lasting):
    write_policy(home.policy, "approvals = 2")
    reach = {"until": day(1), "owner": "requester"} if lasting else {"run": agent.run}
    given = grant(operator, "scale", WEB, **reach)
    assert (scale(agent), statuses(operator)) == ("pending", ["needs_approval"])
    assert refusal(operator.request("POST", f"/grants/{given}/approve")) == (409, "already_approved")
    assert second.call("POST", f"/grants/{given}/approve")["givers"] == ["operator", "second"]
    assert agent.calls[0]["state"] == "allowed"
    set_role(SYSTEM, second.user, Role.AUDITOR)
    assert (scale(agent), statuses(operator)) == ("pending", ["needs_approval"])
    assert grant(admin, "scale", WEB, **reach) == given
    assert agent.calls[1]["state"] == "allowed"


def test_nobody_lets_their_own_work_through_where_the_policy_bars_that(home, operator, second, admin):
    write_policy(home.policy)
    agent = Agent(operator)
    agent.begin()
    grant(operator, "scale", WEB, until=day(1), owner="operator")
    assert scale(agent) == "allow"
    write_policy(home.policy, "self_approval = false")
    assert scale(agent) == "pending"
    for reach in ({"run": agent.run}, {"until": day(2), "owner": "operator"}):
        assert refusal(give(operator, "scale", WEB, **reach)) == (403, "self_approval")
    agent.decided_by(second, args={"service": "web", "replicas": 50})
    grant(second, "scale", WEB, run=agent.run)
    assert (agent.answer()["decision"], scale(agent)) == ("pending", "allow")


def test_an_agent_token_can_do_nothing_with_a_grant(home, admin, operator):
    write_policy(home.policy, "approvals = 2")
    agent = Agent(admin)
    given = grant(operator, "scale", WEB, run=agent.begin())
    answers = [
        give(agent.api, "scale", WEB, run=agent.run),
        give(agent.api, "scale", WEB, until=day(1), owner="admin"),
        agent.api.request("POST", "/grants/trial", {"tool": "scale", "args": WEB}),
        *(agent.api.request("POST", f"/grants/{given}/{action}") for action in ("approve", "revoke")),
    ]
    assert [refusal(each) for each in answers] == [(403, "forbidden")] * 5
    assert (statuses(agent.api), statuses(Agent(admin).api)) == (["needs_approval"], [])


@pytest.mark.parametrize(
    ("effect", "decision"),
    [
        ('effect = "warn"', "allow"),
        ('effect = "confirm"', "pending"),
        ('effect = "override"', "pending"),
        ('approvers = "platform"', "pending"),
        ('effect = "deny"', "deny"),
    ],
)
def test_it_never_beats_a_finding(agent, admin, home, effect, decision):
    rule = f'[[rules]]\nname = "few"\ntool = "scale"\nrequire.properties.replicas.maximum = 5\n{effect}'
    write_policy(home.policy, rest=rule)
    grant(admin, "scale", WEB, run=agent.run)
    assert [scale(agent, 5), scale(agent, 6)] == ["allow", decision]


def test_it_does_not_get_a_call_past_a_pause(agent, operator):
    grant(operator, "scale", WEB, run=agent.run)
    operator.act(agent.run, "pause")
    assert scale(agent) == "pending"
    operator.act(agent.run, "resume")
    assert agent.answer()["decision"] == "allow"


def test_a_trial_shows_what_people_refused_or_edited_first(agent, operator):
    for replicas, decision in enumerate(({}, {"args": {"service": "db", "replicas": 1}}, {"decision": "deny"}, {})):
        scale(agent, replicas)
        agent.decided_by(operator, **decision)
    scale(agent, service="db")
    before = Event.objects.count()
    trial = operator.call("POST", "/grants/trial", {"tool": "scale", "args": WEB})
    assert [(each["args"]["replicas"], each["fate"]) for each in trial["covered"]] == [
        (2, "refused"),
        (1, "edited"),
        (3, "allowed"),
        (0, "allowed"),
    ]
    assert [each["why_not"] for each in trial["others"]] == ["Its `service` has another value."]
    assert (trial["warnings"], Event.objects.count()) == ([], before)


@pytest.mark.parametrize(
    ("tool", "args", "reach", "cause"),
    [
        ("scale", {"service": ANY}, None, "has `replicas`, so say what it may be"),
        ("scale", WEB | {"replica": ANY}, None, "no argument `replica`"),
        ("scale", WEB | {"service": path("../a")}, None, "has `..`"),
        ("scale", WEB | {"service": path()}, None, "Give a pattern"),
        ("scale", WEB | {"replicas": exact(2**60)}, None, "cannot be kept exactly"),
        ("Bash", {"command": ANY}, None, "is a shell command"),
        ("Bash", {"command": command("make; true")}, None, "joins several commands"),
        ("ExitPlanMode", {"plan": ANY}, None, "always review"),
        ("a`b", {}, None, "`tool` takes"),
        ("scale", WEB, {}, "how long it lasts"),
        ("scale", WEB, {"until": 31, "owner": "requester"}, "30 days at most"),
        ("scale", WEB, {"until": -1, "owner": "requester"}, "30 days at most"),
        ("scale", WEB, {"until": 1, "owner": "nobody"}, "Nobody named nobody"),
    ],
)
def test_a_grant_that_cannot_be_used_is_refused_with_its_cause(agent, operator, tool, args, reach, cause):
    reach = {"run": agent.run} if reach is None else {k: day(v) if k == "until" else v for k, v in reach.items()}
    answer = give(operator, tool, args, **reach)
    assert (answer.status_code, statuses(operator)) == (422, [])
    assert cause in answer.json()["message"]


def test_a_restore_brings_no_revoked_grant_back(agent, operator):
    given = [
        grant(operator, "scale", WEB, **at) for at in ({"run": agent.run}, {"until": day(5), "owner": "requester"})
    ]
    with transaction.atomic():  # what is rolled back is what a restore loses
        for each in given:
            operator.call("POST", f"/grants/{each}/revoke")
        transaction.set_rollback(True)
    assert revoke_restored_grants() == ["Grants that are revoked, to be given again if they are still wanted: 2."]
    assert (scale(agent), statuses(operator)) == ("pending", ["revoked", "revoked"])
    assert said(kind="grant.revoked") == [f"Grant {n} for `scale` ended, because a backup was restored" for n in given]


def test_it_does_not_repeat_a_step_that_may_have_run_after_the_backup(agent, operator):
    agent.begin(plan(step(1, "scale", service="web", replicas=2)), operator)
    take_back(timezone.now(), agent.run + 1)
    operator.post(agent.run, "resume")
    grant(operator, "scale", WEB, run=agent.run)
    assert [scale(agent, 2), scale(agent, 3)] == ["pending", "allow"]


def test_retention_takes_the_pattern_and_leaves_the_grant_readable(agent, operator):
    grant(operator, "scale", WEB, run=agent.run)
    scale(agent)
    agent.finish()
    removal = Removal.by_age(0)
    forget(SYSTEM, *removal.chains, removal)
    assert operator.call("GET", "/grants?ended=true")["items"][0]["args"] is None
    trial = operator.call("POST", "/grants/trial", {"tool": "scale", "args": {"service": ANY, "replicas": ANY}})
    assert trial["covered"] + trial["others"] == []


def test_a_granted_call_takes_the_same_queries_however_many_went_before(agent, operator):
    grant(operator, "scale", WEB, run=agent.run)
    counts = []
    for replicas in range(12):
        with CaptureQueriesContext(connection) as queries:
            assert scale(agent, replicas) == "allow"
        counts.append(len(queries))
    assert len(set(counts)) == 1


class TestClaudeCode:
    FOLDER = "/home/ann/shop"
    POLICY = '[tools]\n[paths]\nwrite = ["**"]'

    @pytest.fixture
    def agent(self, home, requester):
        home.policy.write_text(self.POLICY)
        agent = Agent(requester)
        agent.begin(folder=self.FOLDER)
        return agent

    def write(self, agent, name):
        return agent.decision("Write", file_path=f"{self.FOLDER}/{name}", content="See .claude/settings.json")

    def propose(self, agent, paths=("src/",), commands=("make test",)):
        args = {"plan": "# Plan", "paths": list(paths), "commands": list(commands)}
        assert agent.decision("ExitPlanMode", **args) == "pending"
        return args

    def test_compound_and_disguised_commands_do_not_pass_a_simple_grant(self, agent, operator):
        grant(operator, "Bash", {"command": command("make test *"), "description": ANY}, run=agent.run)
        others = ["; true", " | cat", " $(true)", " > a", "\ntrue", " &", " *", " # a"]
        assert {agent.decision("Bash", command=f"make test{each}") for each in others} == {"pending"}
        assert agent.decision("Bash", command="make test -j2", description="Test") == "allow"

    def test_a_repeat_of_an_unknown_call_waits_however_it_is_described(self, agent, operator):
        grant(operator, "Bash", {"command": command("git push *"), "description": ANY}, run=agent.run)
        assert agent.decision("Bash", command="git push", description="Push") == "allow"
        OutsideCall.objects.update(due_at=timezone.now() - timedelta(seconds=1))
        let_the_reaper_look()
        asked = [("git push", "Push"), ("git push", "Push again"), ("git push --tags", "Push")]
        decisions = [agent.decision("Bash", command=text, description=words) for text, words in asked]
        assert decisions == ["pending", "pending", "allow"]

    def test_the_hooks_own_settings_are_never_covered(self, agent, operator):
        grant(operator, "Write", {"file_path": path("**"), "content": ANY}, run=agent.run)
        grant(operator, "Bash", {"command": command("cp *", "uv run *")}, run=agent.run)
        grant(operator, "Bash", {"command": exact("echo > .cl'aude'/settings.json")}, run=agent.run)
        names = [".claude/settings.json", "a/.Claude/settings.team.json", ".claude/./settings.json", ".claude"]
        names += ["venv/lib/python3.11/site-packages/msvcrt.py", "venv/pyvenv.cfg", "lib/agentui/__init__.py"]
        assert {self.write(agent, name) for name in names} == {"pending"}
        commands = [
            *(f"cp a {to}" for to in (".claude/settings.json", "-t.claude", '.cl"aude"/', "/home/ann/.claude/x/..")),
            "echo > .cl'aude'/settings.json",
            "uv run agentui hook --uninstall",
        ]
        assert {agent.decision("Bash", command=each) for each in commands} == {"pending"}
        assert [self.write(agent, "settings.json"), agent.decision("Bash", command="cp a claude/")] == ["allow"] * 2

    def test_a_renaming_tool_does_not_reach_the_settings_either(self, agent, operator, home):
        home.policy.write_text('[tools]\nallow = ["rename"]')
        grant(operator, "rename", {"old": ANY, "new": ANY}, run=agent.run)
        assert [agent.decision("rename", old=each, new="b") for each in (".claude", "a")] == ["pending", "allow"]

    def test_an_allowed_plan_grants_its_lists_in_place_of_the_last_plans(self, agent, operator):
        by_hand = grant(operator, "Bash", {"command": command("ls")}, run=agent.run)
        assert self.write(agent, "src/a.py") == "pending"
        self.propose(agent)
        agent.decided_by(operator)
        assert agent.calls[0]["state"] == "allowed"
        edit = {"file_path": f"{self.FOLDER}/src/b.py", "old_string": "a", "new_string": "b", "replace_all": True}
        assert [agent.decision("Edit", **edit), self.write(agent, "docs/a.md")] == ["allow", "pending"]
        assert agent.decision("Bash", command="make test", description="Test", timeout=5) == "allow"
        assert agent.decision("Bash", command="make test", dangerouslyDisableSandbox=True) == "pending"

        args = self.propose(agent)
        agent.decided_by(operator, args=args | {"paths": ["docs/*.md"], "commands": []})
        assert [self.write(agent, "src/c.py"), self.write(agent, "docs/b.md")] == ["pending", "allow"]
        assert [agent.decision("Bash", command=each) for each in ("make test", "ls")] == ["pending", "allow"]
        assert operator.call("GET", f"/grants/{by_hand}")["status"] == "active"

    @pytest.mark.parametrize("decision", ["allow", "deny"])
    def test_no_grant_counts_while_a_plan_is_under_review(self, agent, operator, decision):
        grant(operator, "Bash", {"command": command("ls")}, run=agent.run)
        self.propose(agent)
        assert agent.decision("Bash", command="ls") == "pending"
        agent.decided_by(operator, decision, key="k1")
        assert agent.calls[1]["basis"] == "grant"

    def test_a_plans_grants_need_all_who_allowed_it(self, agent, operator, second, home):
        home.policy.write_text(f"approvals = 2\n{self.POLICY}")
        self.propose(agent, paths=())
        agent.decided_by(operator)
        assert statuses(operator) == []
        agent.decided_by(second)
        assert agent.decision("Bash", command="make test") == "allow"
        set_role(SYSTEM, operator.user, Role.REQUESTER)
        assert agent.decision("Bash", command="make test") == "pending"

    def test_a_plan_with_a_pattern_that_cannot_be_used_is_refused_with_the_cause(self, agent, operator):
        args = self.propose(agent, commands=["make test && make lint"])
        assert "joins several commands" in agent.decided_by(operator).json()["message"]
        edited = agent.decided_by(operator, args=args | {"commands": [], "paths": ["../a"]})
        assert refusal(edited) == (422, "invalid_pattern")
        assert "`../a` has `..`" in edited.json()["message"]
        assert (agent.calls[0]["revision"], statuses(operator)) == (1, [])
