"""Managing groups, and what pages say of a run that waits for one."""

import re

import pytest
from django.core.management import CommandError, call_command

from runs.actions.groups import change_groups
from runs.actions.recounting import recount_blocked
from runs.audit.ledger import SYSTEM
from tests.support.helpers import plan, step
from tests.support.inline import Member
from tests.support.pages import said
from tests.support.previews import previewed

RULE = '[[rules]]\nname = "infra"\nwrites = ["reports/infra/"]\napprovers = "platform"\n'
WRITE = plan(step(1, "write_file", path="reports/infra/a.tf", content="x"))


@pytest.fixture
def pat(home):
    home.policy.write_text(f"[tools]\n{RULE}")
    member = Member("pat", "operator")
    change_groups(SYSTEM, member.user, add=["platform"])
    return member


def inbox(member):
    return [int(run) for run in re.findall(r'id="waiting-(\d+)"', member.pages.get("/").text)]


def groups_of(member):
    member.user.refresh_from_db()
    return member.user.groups


def can_press(member, run, button):
    return "disabled" not in re.search(rf"<button[^>]*{button}[^>]*>", member.pages.get(f"/runs/{run}").text)[0]


def test_an_admin_changes_groups_and_that_is_recorded(pat, admin, operator):
    path = f"/team/{operator.user.pk}/groups"
    admin.pages.post(path, {"new": " Platform, on call "})
    assert groups_of(operator) == ["on call", "platform"]
    assert "platform operator, pat Asked by the rule infra" in said(admin.pages.get("/team"))
    admin.pages.post(path, {"before": ["on call"]})  # from a page that is older than `platform`
    assert groups_of(operator) == ["platform"]
    assert admin.pages.post(path, {"new": "a\0b"}).status_code == 422
    record = said(admin.pages.get("/audit"))
    assert "admin added operator to the groups on call and platform" in record
    assert "admin took operator out of the group on call" in record


def test_the_command_changes_groups_or_nothing(pat, capsys):
    call_command("user", "pat", "--join", "security", "--leave", "platform")
    assert "pat has the operator role, and is in the group `security`." in capsys.readouterr().out
    with pytest.raises(CommandError, match="not in the group `secrity`"):
        call_command("user", "pat", "--role", "admin", "--leave", "secrity")
    assert (groups_of(pat), pat.user.role) == (["security"], "operator")


def test_a_review_waits_in_the_inbox_of_the_group_and_names_it(pat, operator, requester):
    run = requester.submit(WRITE)
    assert (inbox(pat), inbox(operator), inbox(requester)) == ([run], [], [run])
    assert "needs platform" in said(pat.pages.get("/"))
    page = said(operator.pages.get(f"/runs/{run}"))
    assert "It needs an approval from the group platform pat can approve for platform." in page
    assert "This waits for the group platform, which you are not in." in page
    assert (can_press(pat, run, 'id="approve"'), can_press(operator, run, 'id="approve"')) == (True, False)
    assert operator.run(run)["approvals"]["awaited_groups"] == ["platform"]
    pat.approve(run)
    assert "pat approved version 1 for the group platform" in said(pat.pages.get(f"/runs/{run}/record"))


def test_the_last_place_is_kept_for_the_group(home, pat, operator, admin):
    home.policy.write_text(f"approvals = 2\n[tools]\n{RULE}")
    run = operator.submit(WRITE)
    assert "It needs 2 more approvals, with one from the group platform" in said(admin.pages.get(f"/runs/{run}"))
    assert inbox(admin) == [run]
    operator.approve(run)
    assert (inbox(pat), inbox(admin), inbox(operator)) == ([run], [], [])


def test_a_run_for_an_empty_group_stays_in_sight(pat, operator, admin):
    run = operator.submit(WRITE)
    change_groups(SYSTEM, pat.user, remove=["platform"])
    assert inbox(admin) == [run]
    assert "Nobody in platform may decide on this run." in said(admin.pages.get(f"/runs/{run}"))
    assert "Nobody can approve for it" in said(admin.pages.get("/team"))


def test_the_inbox_follows_a_preview_and_the_policy(home, pat, operator):
    (home.workspace / "reports/infra").mkdir(parents=True)
    (home.workspace / "reports/infra/a.tf").write_text("tiny size")
    run = previewed(operator, plan(step(1, "replace_in_files", old="tiny size", new="large")))
    assert (inbox(pat), inbox(operator)) == ([run], [])
    assert "The change to reports/infra/a.tf needs an approval from the group" in said(pat.pages.get(f"/runs/{run}"))
    home.policy.write_text("[tools]\n")
    recount_blocked()
    assert inbox(operator) == [run]


def test_a_confirmation_is_offered_only_to_the_group(home, pat, operator):
    (home.workspace / "name").write_text("reports/infra/a.tf")
    late = step(2, "write_file", 1, path="${steps.1}", content="x")
    run = operator.execute(plan(step(1, "read_file", path="name"), late))["id"]
    assert (inbox(pat), inbox(operator)) == ([run], [])
    assert (can_press(pat, run, 'value="confirm"'), can_press(operator, run, 'value="confirm"')) == (True, False)
    assert "No step waits for your confirmation" in said(operator.pages.get(f"/runs/{run}/confirm"))
    assert operator.run(run)["steps"][1]["awaited_groups"] == ["platform"]


def test_the_policy_page_gives_the_rule_in_words(pat):
    words = "For every tool, a change to reports/infra/ needs an approval from the group platform."
    assert words in said(pat.pages.get("/policy"))
