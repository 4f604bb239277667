from datetime import timedelta

import pytest
from django.utils import timezone

from runs.access import Rights
from runs.models import Run
from runs.web.presenters.lists import waiting_for
from runs.worker.reaper import reap
from tests.support.helpers import plan, step
from tests.support.inline import Member, codes, refusal, statuses, work
from tests.support.projects import default_scope

pytestmark = pytest.mark.usefixtures("sound_record")


def reading(path):
    return plan(step(1, "read_file", path=path))


READ, SECRET = reading("README.md"), reading(".env.local")
UNLISTED = plan(step(1, "write_file", path="notes.md", content="hello"))


def edit(member, run, version, new):
    return member.call("PUT", f"/runs/{run}/plan", {"version": version, "plan": new})


def test_approving_a_replaced_version_is_refused_with_the_diff(operator, admin):
    run = operator.submit(READ)
    edit(admin, run, 1, reading("src/config.py"))
    response = operator.post(run, "approve", version=1)
    assert refusal(response) == (409, "stale_version")
    [change] = response.json()["diff"]["steps"][0]["fields"]
    assert (change["field"], change["before"], change["after"]) == ("args.path", "README.md", "src/config.py")
    assert operator.run(run)["status"] == "review"


def test_a_blocked_plan_approved_twice_never_runs(admin):
    run = admin.submit(SECRET)
    for body in ({}, {"override": "I insist"}):
        response = admin.post(run, "approve", version=1, **body)
        assert (refusal(response), codes(response.json())) == ((422, "blocked"), ["path_denied"])
    work()
    assert admin.kinds(run) == ["run.submitted", "plan.proposed"]


def test_fixing_the_field_clears_its_finding(operator):
    run = operator.submit(SECRET)
    assert [(f["step"], f["field"]) for f in operator.run(run)["findings"]] == [(1, "args.path")]
    assert edit(operator, run, 1, READ)["findings"] == []
    assert operator.act(run, "approve", version=2)["status"] == "succeeded"


def test_a_broken_policy_cannot_be_overridden(admin, home):
    run = admin.submit(READ)
    home.policy.write_text("[tools]\n\nallow = oops\n")
    response = admin.post(run, "approve", version=1, override="It is urgent")
    assert (refusal(response), codes(response.json())) == ((422, "blocked"), ["policy_error"])
    assert "line 3" in response.json()["message"]


def test_saving_a_plan_as_it_was_read_makes_no_version(operator):
    values = [1, 1.5, 2.0, True, None, ["007", "no"], {"a": None}]
    run = operator.run(operator.submit(plan(step(1, "synthesize", schema={"enum": values}))))
    assert run["plan"]["steps"][0]["args"]["schema"]["enum"] == values
    assert edit(operator, run["id"], 1, run["plan"]) == run


def test_a_cancelled_review_leaves_the_inbox_and_refuses_approval(requester, operator):
    run = requester.submit(READ)
    assert waiting_for(operator.user).count() == 1
    assert statuses(requester.act(run, "cancel")) == ["cancelled", "cancelled"]
    assert waiting_for(operator.user).count() == 0
    assert refusal(operator.post(run, "approve", version=1)) == (409, "wrong_state")


def test_a_rejected_plan_ends_the_run_with_the_comment(operator):
    run = operator.submit(READ)
    assert operator.act(run, "reject", version=1, comment="Not today")["status"] == "rejected"
    assert operator.events(run, "plan.rejected")[0]["data"]["comment"] == "Not today"


def test_a_second_approval_does_not_start_the_run_again(operator, admin):
    run = operator.start(READ)
    assert refusal(admin.post(run, "approve", version=1)) == (409, "wrong_state")


def test_an_approval_records_the_hash_the_findings_and_the_policy(operator, home):
    run = operator.start(plan(READ["steps"][0], step(2, "write_file", path="reports/a", content="${steps.1}")))
    data = operator.events(run, "plan.approved")[0]["data"]
    assert (data["plan_hash"], data["policy"]) == (operator.run(run)["plan_hash"], home.policy.read_text())
    assert codes(data) == ["late_arguments"]


def test_only_an_admin_with_a_reason_overrides(operator, admin, home):
    run = operator.submit(UNLISTED)
    assert refusal(operator.post(run, "approve", version=1, override="Please")) == (403, "forbidden")
    assert refusal(admin.post(run, "approve", version=1, override=" ")) == (422, "blocked")
    assert admin.act(run, "approve", version=1, override="Agreed")["status"] == "succeeded"
    assert (home.workspace / "notes.md").read_text() == "hello"
    assert admin.events(run, "plan.approved")[0]["data"]["override"] == "Agreed"


def test_promise_1_two_approvals_need_two_people_and_one_version(operator, admin, policy):
    policy("approvals = 2")
    run = operator.submit(READ)
    assert operator.act(run, "approve", version=1)["status"] == "review"
    assert refusal(operator.post(run, "approve", version=1)) == (409, "already_approved")
    edit(admin, run, 1, reading("src/config.py"))
    assert admin.act(run, "approve", version=2)["status"] == "review"
    assert operator.act(run, "approve", version=2)["status"] == "succeeded"


def test_an_override_serves_the_second_approver_too(operator, admin, policy):
    policy("approvals = 2")
    run = operator.submit(UNLISTED)
    admin.act(run, "approve", version=1, override="Agreed")
    assert operator.act(run, "approve", version=1)["status"] == "succeeded"


def test_approving_again_under_a_looser_policy_keeps_the_override(admin, policy):
    policy("approvals = 2")
    run = admin.submit(UNLISTED)
    admin.act(run, "approve", version=1, override="Agreed")
    policy("approvals = 1")
    assert admin.act(run, "approve", version=1)["status"] == "succeeded"


def test_an_approver_is_not_barred_once_there_are_enough_approvals(operator, admin, policy):
    policy("approvals = 3")
    run = operator.submit(READ)
    for member in (operator, admin):
        member.act(run, "approve", version=1)
    assert Rights.of(admin.user, Run.objects.get(), default_scope().policy).barred
    policy("approvals = 2")
    assert Rights.of(admin.user, Run.objects.get(), default_scope().policy).barred is None


def test_an_admin_who_has_approved_can_add_an_override_that_is_needed_later(operator, admin, policy):
    policy("approvals = 2", '[paths]\nwrite = ["**"]')
    run = operator.submit(UNLISTED)
    admin.act(run, "approve", version=1)
    policy("approvals = 2")
    assert admin.act(run, "approve", version=1, override="Still fine")["status"] == "review"
    assert operator.act(run, "approve", version=1)["status"] == "succeeded"


def test_self_approval_bars_the_requester_and_the_editor(operator, admin, policy):
    policy("self_approval = false")
    run = operator.submit(READ)
    edit(admin, run, 1, reading("src/config.py"))
    for member in (operator, admin):
        assert refusal(member.post(run, "approve", version=2)) == (403, "self_approval")
    assert Member("third", "operator").act(run, "approve", version=2)["status"] == "succeeded"


def test_half_an_approval_does_not_clear_an_editor(requester, operator, admin, policy):
    policy("self_approval = false\napprovals = 2")
    run = requester.submit(READ)
    edit(operator, run, 1, reading("src/config.py"))
    admin.act(run, "approve", version=2)
    edit(requester, run, 2, reading("src/config.py") | {"result": 1})
    assert refusal(operator.post(run, "approve", version=3)) == (403, "self_approval")


def test_self_approval_bars_confirming_but_not_skipping(operator, admin, policy):
    policy("self_approval = false", 'confirm = ["read_file"]')
    run = operator.submit(READ)
    admin.act(run, "approve", version=1)
    assert refusal(operator.post(run, "steps/1/decision", attempt=1, decision="confirm")) == (403, "self_approval")
    assert statuses(operator.decide(run, 1, "skip")) == ["succeeded", "skipped"]


def test_an_old_review_expires(operator, policy):
    policy("review_expires_hours = 2")
    old, fresh = operator.submit(READ), operator.submit(READ)
    assert {run.expires_at - run.status_since for run in Run.objects.all()} == {timedelta(hours=2)}
    Run.objects.filter(pk=old).update(expires_at=timezone.now())
    assert refusal(operator.post(old, "approve", version=1)) == (409, "wrong_state")
    reap(set())
    assert [operator.run(run)["status"] for run in (old, fresh)] == ["expired", "review"]
    assert operator.kinds(old)[-1] == "run.expired"


def test_a_plan_that_runs_elsewhere_ends_approved(operator, probe):
    run = operator.call("POST", "/runs", {"task": "t", "plan": plan(probe.step(1, "count")), "execute": False})["id"]
    assert statuses(operator.act(run, "approve", version=1)) == ["approved", "pending"]
    assert probe.calls == []
