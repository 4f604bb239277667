from dataclasses import replace
from datetime import date, timedelta

import pytest

from runs import projects
from runs.actions.users import set_role
from runs.audit.ledger import SYSTEM
from runs.audit.search.index import catch_up
from runs.engine.checks.planned import PlannedCall
from runs.engine.mcp.listed_tools import ListedTool
from runs.engine.plans.reader import read_plan
from runs.models import Content, Role, Run, StandingApproval, User
from runs.models.notices import Notice
from runs.state import standing_approvals
from tests.support.helpers import plan, step
from tests.support.inline import refusal, statuses, work
from tests.support.pages import said
from tests.support.projects import serve_with
from tests.support.recurring import TOMORROW, approve_standing, come, edit, save, schedule, set_policy, start
from tests.support.tools import Count

pytestmark = pytest.mark.usefixtures("sound_record")

READ = step(1, "read_file", path="README.md")
GROUP_RULE = '[[rules]]\nname = "reports"\nwrites = ["reports/"]\napprovers = "finance"\n'


@pytest.fixture
def saved(operator):
    """REPORT, with a standing approval."""
    saved = save(operator)
    approve_standing(operator, saved)
    return saved


def covered(member, *steps, **terms):
    saved = save(member, {"name": "A plan", "plan": plan(*steps)})
    approve_standing(member, saved, **{"steps": []} | terms)
    return saved


def why_a_person(member, run):
    """For a run that waits for review with no approval."""
    assert (run["status"], member.kinds(run["id"], "plan.approved")) == ("review", [])
    return member.events(run["id"], "standing_approval.not_used")[0]["data"]["error"]


def test_promise_2_a_scheduled_report_runs_twice_with_no_person_and_stops_for_one_after_an_edit(
    requester, operator, saved, home, settings
):
    settings.AGENTUI = replace(settings.AGENTUI, webhook_url="http://127.0.0.1/never-sent")
    weekly = schedule(requester, saved_plan=saved)
    for _ in range(2):
        run = operator.run(come(operator, weekly)["run"])
        assert (run["status"], run["approvals"]["approved_by"]) == ("succeeded", ["operator (standing approval)"])
        [approval] = operator.events(run["id"], "plan.approved")
        assert (approval["actor"], approval["via"]) == ("operator", "standing")
        assert approval["data"]["preview_hash"] == run["preview"]["hash"]
    record = said(operator.pages.get(f"/runs/{run['id']}/record"))
    assert f"Standing approval {StandingApproval.objects.get().pk} of operator covered version 1" in record
    assert set(Notice.objects.values_list("occasion", flat=True)) == {"run.succeeded"}
    edit(operator, saved, task="Another report")
    assert "has been edited since" in why_a_person(operator, operator.run(come(operator, weekly)["run"]))
    assert len(list((home.workspace / "reports").iterdir())) == 2


def test_other_inputs_are_not_covered(operator, saved):
    assert start(operator, saved, word="FIXME")["status"] == "review"
    assert start(operator, saved, word="TODO", day="today")["status"] == "succeeded"


def test_it_ends_with_its_last_day_a_lost_right_or_a_revocation(operator, admin, saved, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(standing_approvals, "today", lambda: date.fromisoformat(TOMORROW))
        assert start(admin, saved)["status"] == "succeeded"
        later.setattr(standing_approvals, "today", lambda: date.fromisoformat(TOMORROW) + timedelta(days=1))
        assert "last day was" in why_a_person(admin, start(admin, saved))
    set_role(SYSTEM, operator.user, Role.REQUESTER)
    assert "operator may no longer approve" in why_a_person(admin, start(admin, saved))
    set_role(SYSTEM, operator.user, Role.OPERATOR)
    admin.call("POST", f"/standing-approvals/{StandingApproval.objects.get().pk}/revoke")
    assert start(admin, saved)["status"] == "review"


@pytest.mark.parametrize(
    ("terms", "policy_text", "reason"),
    [
        ({"paths": ["reports/other.md"]}, "", ".md` would change, which the standing approval does not allow"),
        ({"steps": []}, "", "Step 2 uses values from earlier steps"),
        ({}, "[paths]\nwrite = []", "The plan is blocked"),
        ({}, 'preview = "off"', "switched previews off"),
        ({}, "approvals = 2", "ask for 1 more approval"),
        ({}, GROUP_RULE, "an approval from the group `finance`"),
        ({}, "self_approval = false", "may no longer approve"),
    ],
)
def test_what_goes_beyond_it_goes_to_a_person(operator, home, terms, policy_text, reason):
    saved = save(operator)
    approve_standing(operator, saved, **terms)
    set_policy(home, policy_text)
    assert reason in why_a_person(operator, start(operator, saved))
    assert not (home.workspace / "reports").exists()


def test_several_people_together_meet_the_teams_rules(operator, admin, saved, home):
    set_policy(home, "approvals = 2\n" + GROUP_RULE)
    approve_standing(admin, saved)
    assert "`finance`" in why_a_person(operator, start(operator, saved))
    User.objects.filter(pk=admin.user.pk).update(groups=["finance"])
    run = start(operator, saved)
    assert (run["status"], len(run["approvals"]["approved_by"])) == ("succeeded", 2)


def test_without_self_approval_neither_the_author_nor_the_starter_counts(operator, admin, requester, home):
    set_policy(home, "self_approval = false")
    saved = save(operator)
    own = operator.request("POST", f"/saved-plans/{saved}/standing-approvals", {"version": 1, "until": TOMORROW})
    assert refusal(own) == (403, "self_approval")
    approve_standing(admin, saved)
    assert "admin asked for this run" in why_a_person(admin, start(admin, saved))
    assert start(requester, saved)["status"] == "succeeded"


def test_a_failed_preview_goes_to_a_person_and_a_second_preview_does_not_change_that(operator, home):
    saved = covered(operator, READ | {"expect": {"contains": "Ready"}})
    run = start(operator, saved)
    assert why_a_person(operator, run) == "The preview failed."
    (home.workspace / "README.md").write_text("Ready")
    again = operator.act(run["id"], "preview")
    assert (again["status"], again["preview"]["status"]) == ("review", "ready")


def test_a_changed_tool_or_workspace_goes_to_a_person(operator, probe, monkeypatch, tmp_path):
    monkeypatch.setattr(Count, "fingerprint", "before")
    saved = covered(operator, probe.step(1, "count"))
    monkeypatch.setattr(Count, "fingerprint", "after")
    assert "`count` takes other arguments" in why_a_person(operator, start(operator, saved))
    monkeypatch.setattr(Count, "fingerprint", "before")
    (tmp_path / "other").mkdir()
    serve_with(workspace=tmp_path / "other")
    assert "another workspace" in why_a_person(operator, start(operator, saved))
    assert probe.calls == []


def test_promise_2_under_a_standing_approval_only_the_named_steps_send_values_that_nobody_saw(operator, probe):
    sending = (probe.step(number, "count", note=f"{number} ${{steps.1.items[0].name}}") for number in (2, 3))
    run = start(operator, covered(operator, step(1, "list_files", glob="README.md"), *sending, steps=[2]))
    assert (statuses(run), probe.calls) == (["waiting", "succeeded", "succeeded", "waiting"], ["2 README.md"])
    assert operator.decide(run["id"], 3, "confirm")["status"] == "succeeded"


@pytest.mark.parametrize(("name", "status"), [("allowed", "succeeded"), ("other", "waiting")])
def test_its_paths_also_bind_the_steps_after_the_preview(operator, probe, home, name, status):
    write = step(2, "write_file", path="reports/${steps.1}.md", content="Text")
    run = start(operator, covered(operator, probe.step(1, "hold", note=name), write, steps=[2], paths=["allowed.md"]))
    assert (run["status"], (home.workspace / f"reports/{name}.md").exists()) == (status, status == "succeeded")


@pytest.mark.parametrize(
    ("args", "is_asked"),
    [({"path": "src/a.py"}, True), ({"path": "reports/a.md"}, False), ({"repo": "team/shop"}, False)],
)
def test_its_paths_bind_someone_elses_tool_whose_path_arguments_the_policy_does_not_name(saved, args, is_asked):
    scope = projects.scope(projects.default_project())
    tool = ListedTool({"name": "save"}, scope.policy)
    call = PlannedCall.planned(
        read_plan(plan(step(1, "save", **args))).steps[0], replace(scope, catalog={"save": tool})
    )
    limits = standing_approvals.StandingLimits([StandingApproval.objects.get().terms], None)
    assert any(limits.reasons_to_ask(call)) is is_asked


def test_giving_one_is_among_the_decisions_in_audit(saved, auditor):
    catch_up()
    assert "gave standing approval" in said(auditor.pages.get("/audit?kind=decisions"))


def test_after_the_preview_a_step_that_picks_its_own_files_waits(operator, probe):
    replacing = step(2, "replace_in_files", 1, old="Nowhere", new="b", glob="reports/**")
    assert statuses(start(operator, covered(operator, probe.step(1, "hold"), replacing)))[-1] == "waiting"


def test_a_revocation_reaches_a_run_under_way(operator, probe):
    saved = covered(operator, probe.step(1, "count"))
    operator.call("POST", f"/saved-plans/{saved}/runs", {})
    work(most=1)
    assert Run.objects.get().status == "running"
    operator.call("POST", f"/standing-approvals/{StandingApproval.objects.get().pk}/revoke")
    work()
    assert (Run.objects.get().status, probe.calls) == ("waiting", [])


def test_a_revocation_before_the_preview_is_applied_changes_no_file(operator, saved, home):
    run = operator.call("POST", f"/saved-plans/{saved}/runs", {})["id"]
    work(most=1)
    assert operator.run(run)["status"] == "running"
    operator.call("POST", f"/standing-approvals/{StandingApproval.objects.get().pk}/revoke")
    work()
    assert (operator.run(run)["status"], (home.workspace / "reports").exists()) == ("review", False)
    assert "its standing approval ended" in said(operator.pages.get(f"/runs/{run}")).lower()


def test_a_run_that_a_person_has_sent_back_is_not_started_by_a_later_one(operator, requester, claude):
    saved = save(operator, {"name": "A plan", "plan": plan(READ)})
    run = start(requester, saved)
    assert (run["status"], run["preview"]) == ("review", None)
    approve_standing(operator, saved, steps=[])
    claude.will(plan(READ))
    operator.call("POST", f"/runs/{run['id']}/revise", {"version": 1, "comment": "Not this file."})
    work()
    assert (operator.run(run["id"])["status"], operator.kinds(run["id"], "plan.approved")) == ("review", [])
    assert operator.run(run["id"])["preview"]["status"] == "ready"


def test_a_replan_goes_to_a_person_even_where_the_policy_would_approve_it(operator, probe, policy, claude):
    policy('replans = "auto_if_read_only"')
    claude.will(plan(step(2, "read_file", path="README.md")))
    run = start(operator, covered(operator, probe.unmet(1, "hold")))
    assert (run["status"], run["version"], run["steps"][0]["tool"]) == ("review", 2, "read_file")


def test_terms_or_a_plan_that_were_tampered_with_cover_nothing(operator, saved):
    approval = StandingApproval.objects.get()
    for content, old, new in (
        (approval.source, "reports/*.md", "**"),
        (approval.version.source, "reports/", "reports/x"),
    ):
        Content.objects.filter(pk=content.pk).update(body=content.body.replace(old, new))
        assert "not what was approved" in why_a_person(operator, start(operator, saved))
        Content.objects.filter(pk=content.pk).update(body=content.body)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"until": "2020-01-01"}, "Choose a last day"),
        ({"until": "2999-01-01"}, "Choose a last day"),
        ({"steps": [1]}, "Step 1 has no late values"),
        ({"paths": ["a\\"]}, "cannot be used"),
        ({"inputs": {"day": "soon"}}, "must be a date"),
    ],
)
def test_wrong_terms_are_refused(operator, terms, message):
    body = {"version": 1, "until": TOMORROW} | terms
    assert (
        message in operator.request("POST", f"/saved-plans/{save(operator)}/standing-approvals", body).json()["message"]
    )


def test_not_even_an_admin_can_give_one_to_a_blocked_plan(admin):
    saved = save(admin, {"name": "A plan", "plan": plan(step(1, "write_file", path="a.md", content=""))})
    answer = admin.request("POST", f"/saved-plans/{saved}/standing-approvals", {"version": 1, "until": TOMORROW})
    assert refusal(answer) == (422, "blocked")
