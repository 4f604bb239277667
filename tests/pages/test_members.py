"""A project's members: managing them, and what each person is shown. test_roles.py has every route."""

import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.actions.after_backup import withdraw_access_again
from runs.actions.groups import change_groups
from runs.actions.members import remove_member, set_member
from runs.actions.policy_history import note_policy
from runs.actions.projects import set_archived
from runs.actions.users import open_record
from runs.audit.ledger import SYSTEM
from runs.audit.search import index
from runs.live import refresher
from runs.live.pages import Page, audiences
from runs.live.viewer import Viewer
from runs.models import Event, Role
from runs.projects import default_project
from runs.state import system_events
from runs.web.presenters.lists import waiting_for
from tests.integration.test_access_after_restore import after_the_backup
from tests.support.helpers import plan, step
from tests.support.inline import Member, refusal
from tests.support.projects import add

READ = plan(step(1, "read_file", path="README.md"))


@pytest.fixture
def ann(home):
    return Member("ann", "operator")


@pytest.fixture
def shop(home, ann, requester):
    return add(home, "shop", ann="operator", requester="requester")


def submit(member, project, task="A task"):
    return member.call("POST", "/runs", {"task": task, "plan": READ, "project": project})["id"]


def members_of(project):
    return dict(project.members.values_list("user__username", "role"))


def viewer_of(member, page):
    return Viewer(page, member.user, member.pages.session.session_key, audiences([member.user])[member.user].roles)


def test_one_project_is_not_mentioned(admin):
    run = admin.submit(READ)
    for path in ("/", "/runs", f"/runs/{run}", "/audit/overview", "/policy", "/tools", "/team"):
        assert not re.search(r">\s*(Projects?|default)\s*<| in default", admin.pages.get(path).text), path


def test_an_admin_manages_members_and_each_change_is_recorded(admin, ann, requester, shop):
    assert "operator in shop." in ann.pages.get("/account").text
    assert "2 members" in admin.pages.get("/team").text
    admin.pages.post("/team/projects/shop", {"user": ann.user.pk, "role": "auditor"})
    admin.pages.post(f"/team/projects/shop/members/{requester.user.pk}/remove")
    assert members_of(shop) == {"ann": "auditor"}
    last = f"/team/projects/shop/members/{ann.user.pk}/remove"
    assert "it would be open to everyone" in admin.pages.post(last).text
    assert members_of(shop) == {"ann": "auditor"}
    admin.pages.post(last, {"open": "1"})
    assert members_of(shop) == {}
    said = admin.pages.get("/audit?project=shop").text
    assert "admin changed the role of ann in shop from operator to auditor" in said
    assert "admin removed requester from shop" in said


def test_the_task_box_offers_ones_projects_and_remembers_the_last(home, ann, shop, operator):
    add(home, "blog", ann="auditor")
    assert re.findall(r"<option( selected)?>(\w+)<", ann.pages.get("/").text) == [
        (" selected", "default"),
        ("", "shop"),
    ]
    ann.pages.post("/runs/new", {"task": "A task", "project": "shop"})
    assert ann.call("GET", "/runs")["items"][0]["project"] == "shop"
    assert "<option selected>shop<" in ann.pages.get("/runs/new").text
    assert ann.pages.post("/runs/new", {"task": "Typed", "project": "blog"}).status_code == 403
    assert "shop" not in operator.pages.get("/").text


def test_the_inbox_follows_the_role_and_the_rules_of_each_project(home, ann, shop, requester):
    add(home, "blog", ann="auditor", requester="requester")
    shop.policy.write_text("self_approval = false\n[tools]\n")
    runs = {(who, name): submit(who, name) for who in (ann, requester) for name in ("default", "shop")}
    submit(requester, "blog")
    del runs[ann, "shop"]
    assert re.findall(r'id="waiting-(\d+)"', ann.pages.get("/").text) == list(map(str, runs.values()))


def test_a_group_whose_only_member_is_an_outsider_takes_no_run_from_the_inbox(ann, shop, requester, operator):
    shop.policy.write_text('[tools]\n[[rules]]\nname = "Reads"\ntool = "read_file"\napprovers = "platform"\n')
    change_groups(SYSTEM, operator.user, add={"platform"}, remove=set())
    run = submit(requester, "shop")
    assert [each.pk for each in waiting_for(ann.user)] == [run]
    set_member(SYSTEM, shop, operator.user, Role.OPERATOR)
    assert [[each.pk for each in waiting_for(member.user)] for member in (ann, operator)] == [[], [run]]


def test_people_with_one_role_share_a_live_list_only_within_the_same_projects(ann, operator, shop):
    live = refresher.Refresher()
    viewers = [viewer_of(member, Page(name)) for member in (ann, operator) for name in ("inbox", "runs")]
    live.look(viewers)
    submit(ann, "shop", "Reprice the teapots")
    sent = live.look(viewers)
    assert ["teapots" in sent[viewer] for viewer in viewers[:2]] == [True, True]
    assert set(sent) == set(viewers[:2])


def test_a_removed_member_loses_sockets_runs_keys_and_approvals_at_once(home, ann, requester, shop, admin):
    shop.policy.write_text("approvals = 2\n[tools]\n")
    body, key = {"task": "Reprice the teapots", "plan": READ}, {"Idempotency-Key": "mine"}
    run = ann.request("POST", "/runs", body | {"project": "shop"}, **key).json()["id"]
    ann.approve(run)
    live, viewers = refresher.Refresher(), [viewer_of(ann, page) for page in (Page("inbox"), Page("plan", run))]
    assert all(live.look(viewers).values())
    add(home, "blog")
    assert None not in live.look(viewers).values()
    remove_member(SYSTEM, shop, ann.user)
    assert live.look(viewers) == dict.fromkeys(viewers)
    assert refusal(ann.request("POST", "/runs", body | {"project": "shop"}, **key)) == (404, "not_found")
    assert refusal(ann.request("POST", "/runs", body, **key)) == (409, "key_reused")
    assert refusal(ann.request("POST", "/runs", body | {"follows": run})) == (404, "not_found")
    assert (ann.call("GET", "/runs")["count"], admin.approve(run)["status"]) == (0, "review")


def test_a_list_made_while_someone_joins_is_sent_to_nobody(ann, operator, shop, monkeypatch):
    submit(ann, "shop", "Reprice the teapots")
    pair = [operator, Member("other", "operator")]
    viewers, feeds = [viewer_of(member, Page("inbox")) for member in pair], refresher.feeds

    def joining(page, user):
        set_member(SYSTEM, shop, user, Role.OPERATOR)
        return feeds(page, user)

    live = refresher.Refresher()
    with monkeypatch.context() as patched:
        patched.setattr(refresher, "feeds", joining)
        assert live.look(viewers) == {}
    assert sorted("teapots" in text for text in live.look(viewers).values()) == [False, True]


@pytest.mark.parametrize("few_runs", [1, 300], ids=["many runs", "few runs"])
def test_audit_shows_the_events_of_ones_own_projects_only(
    home, ann, requester, shop, auditor, admin, monkeypatch, few_runs
):
    monkeypatch.setattr(system_events, "_FEW_RUNS", few_runs)
    open_record()
    add(home, "shop_2", auditor="auditor", requester="operator")
    submit(requester, "shop")
    submit(requester, "shop_2")
    note_policy()
    index.catch_up()

    def projects_in_audit(member, query=""):
        lines = b"".join(member.pages.get(f"/audit/events.csv{query}")).decode().splitlines()[1:]
        return {line.rpartition(",")[2].strip('"') for line in lines}

    assert projects_in_audit(admin) == {"", "default", "shop", "shop_2"}
    assert projects_in_audit(auditor) == projects_in_audit(auditor, "?kind=system") == {"", "default", "shop_2"}
    assert projects_in_audit(requester) == projects_in_audit(admin, "?project=shop_2") == {"shop_2"}
    added = Event.objects.filter(kind="project.added").first()
    assert [each.pages.get(f"/audit/events/system/{added.seq}").status_code for each in (ann, auditor)] == [200, 404]
    assert [each.request("GET", "/system/export").status_code for each in (admin, auditor)] == [200, 403]


def test_a_restore_lets_nobody_back_into_a_project(home, ann, requester, shop, operator, admin):
    blog, wiki = add(home, "blog", ann="operator"), add(home, "wiki")
    with after_the_backup() as lost:
        set_member(SYSTEM, shop, ann.user, Role.REQUESTER)
        remove_member(SYSTEM, shop, requester.user)
        set_member(SYSTEM, blog, operator.user, Role.OPERATOR)
        remove_member(SYSTEM, blog, ann.user)
        set_member(SYSTEM, default_project(), requester.user, Role.ADMIN)
        set_archived(wiki, archived=True)
        add(home, "newer")
    said = " ".join(withdraw_access_again(lost.database))
    assert list(map(members_of, (shop, blog, default_project()))) == [
        {"ann": "requester"},
        {"admin": "admin"},
        {"requester": "requester"},
    ]
    assert ("wiki stays archived" in said, "newer is newer than the backup" in said) == (True, True)


@pytest.mark.slow
def test_pages_take_as_many_queries_with_more_projects_runs_and_members(home, ann, requester, shop):
    def fill(name):
        ann.approve(run := submit(requester, name))
        submit(requester, name)
        return run

    def queries(member, path):
        with CaptureQueriesContext(connection) as made:
            assert member.pages.get(path).status_code == 200
        return len(made)

    run = fill("shop")
    paths = ("/", "/runs", "/runs?q=task", "/runs?project=shop", f"/runs/{run}", f"/runs/{run}/record")
    asked = [*((member, path) for member in (ann, requester) for path in paths), (ann, "/audit?q=task")]
    index.catch_up()
    few = {each: queries(*each) for each in asked}
    for number in range(4):
        set_member(SYSTEM, shop, Member(f"person{number}", "operator").user, Role.OPERATOR)
        fill(add(home, f"project{number}", ann="operator", requester="requester").name)
    index.catch_up()
    assert {each: queries(*each) for each in asked} == few


def test_the_tabs_of_audit_keep_the_chosen_project(admin, shop):
    for path, other in (("/audit", "/audit/overview"), ("/audit/overview", "/audit/replans")):
        assert f'href="{other}?project=shop"' in admin.pages.get(f"{path}?project=shop").text
        assert f'href="{other}"' in admin.pages.get(path).text


def test_no_role_is_chosen_for_a_new_member_beforehand(admin, shop, operator):
    page = admin.pages.get("/team/projects/shop").text
    assert ("checked" in page, "operator (operator)" in page) == (False, True)
