import pytest

from runs.actions.users import set_enabled, set_role
from runs.audit.ledger import SYSTEM
from runs.models import Role
from tests.support.helpers import plan, step
from tests.support.inline import Member, refusal, statuses

READ = plan(step(1, "read_file", path="README.md"))
EDITED = plan(step(1, "read_file", path="src/config.py"))
UNLISTED = plan(step(1, "write_file", path="notes.md", content="x"))
BARRED = (403, "self_approval")


@pytest.fixture
def third(home):
    return Member("third", "admin")


def disable(member):
    set_enabled(SYSTEM, member.user, enabled=False)


def demote(member):
    set_role(SYSTEM, member.user, Role.AUDITOR)


@pytest.mark.parametrize("lapse", [disable, demote])
def test_an_approval_counts_only_while_its_giver_could_give_it(lapse, operator, admin, third, policy):
    policy("approvals = 2")
    run = admin.submit(READ)
    operator.approve(run)
    lapse(operator)
    assert admin.approve(run)["status"] == "review"
    assert refusal(admin.post(run, "approve", version=1)) == (409, "already_approved")
    assert third.approve(run)["status"] == "succeeded"


def test_a_run_that_has_started_keeps_its_approval(operator, admin, policy):
    policy(tools='confirm = ["read_file"]')
    run = operator.execute(READ)["id"]
    disable(operator)
    assert admin.decide(run, 1, "confirm")["status"] == "succeeded"


def test_an_override_counts_only_while_its_giver_is_an_admin(operator, admin, third, policy):
    policy("approvals = 2")
    run = operator.submit(UNLISTED)
    admin.approve(run, override="Agreed")
    set_role(SYSTEM, admin.user, Role.OPERATOR)
    assert refusal(operator.post(run, "approve", version=1)) == (422, "blocked")
    assert 'data-dialog="override"' in third.pages.get(f"/runs/{run}").text
    assert third.approve(run, override="Agreed too")["status"] == "succeeded"


def test_a_requesters_approval_stops_counting_when_the_policy_bars_it(operator, admin, third, policy):
    policy("approvals = 2")
    run = operator.submit(READ)
    operator.approve(run)
    policy("approvals = 2\nself_approval = false")
    assert admin.approve(run)["status"] == "review"
    assert third.approve(run)["status"] == "succeeded"


def test_neither_requester_nor_editor_may_override(admin, third, policy):
    policy("self_approval = false")
    run = admin.submit(READ)
    third.edit(run, UNLISTED)
    assert {refusal(each.post(run, "approve", version=2, override="Mine")) for each in (admin, third)} == {BARRED}


def test_an_editor_may_not_confirm_a_version_that_someone_else_approved(requester, operator, admin, policy):
    policy("self_approval = false", 'confirm = ["read_file"]')
    run = requester.submit(READ)
    operator.edit(run, EDITED)
    admin.approve(run)
    assert refusal(operator.post(run, "steps/1/decision", attempt=1, decision="confirm")) == BARRED
    assert statuses(admin.decide(run, 1, "confirm")) == ["succeeded", "succeeded"]


def test_asking_for_fewer_approvals_does_not_clear_an_editor(requester, operator, admin, policy):
    policy("self_approval = false\napprovals = 2")
    run = requester.submit(READ)
    operator.edit(run, EDITED)
    admin.approve(run)
    requester.edit(run, EDITED | {"result": 1})
    policy("self_approval = false")
    assert refusal(operator.post(run, "approve", version=3)) == BARRED


def test_an_editor_may_approve_a_later_version_once_their_edit_has_been_approved(requester, operator, admin, policy):
    policy("self_approval = false", 'confirm = ["read_file"]')
    run = requester.submit(READ)
    operator.edit(run, EDITED)
    admin.approve(run)
    admin.act(run, "pause")
    admin.edit(run, READ)
    policy("self_approval = false\napprovals = 2")
    assert refusal(admin.post(run, "approve", version=3)) == BARRED
    assert operator.post(run, "approve", version=3).status_code == 200
