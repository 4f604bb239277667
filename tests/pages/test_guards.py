import re

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from tests.support.helpers import ROOT, plan, step
from tests.support.postgres import only_read

READ = plan(step(1, "read_file", path="README.md"))
HTMX = {"HX-Request": "true"}
TABS = ("", "/changes", "/result", "/record", "/record/1")
ACTIONS = (
    "approve",
    "reject",
    "revise",
    "cancel",
    "pause",
    "resume",
    "json",
    "steps/new",
    "steps/1",
    "steps/1/remove",
    "steps/1/decision",
)
FORM = {"version": 1, "attempt": 1, "decision": "skip", "comment": "Why", "plan": "[]"}


def test_signed_out_a_page_leads_to_sign_in_and_a_button_keeps_the_page(operator):
    run = operator.submit(READ)
    assert Client().get(f"/runs/{run}").url == f"/sign-in?next=/runs/{run}"
    answer = Client().post(f"/runs/{run}/approve", FORM, headers=HTMX)
    assert (answer.status_code, "signed out" in answer.text) == (401, True)


@pytest.mark.slow
@pytest.mark.parametrize("action", ACTIONS)
def test_no_action_is_open_to_an_auditor_a_stranger_or_another_site(action, operator, auditor, requester):
    run = operator.submit(READ)
    forged = Client(enforce_csrf_checks=True)
    forged.cookies = operator.pages.cookies
    answers = [client.post(f"/runs/{run}/{action}", FORM) for client in (auditor.pages, requester.pages, forged)]
    assert [answer.status_code for answer in answers] == [403, 404, 403]
    assert (operator.run(run)["status"], operator.run(run)["version"]) == ("review", 1)


def test_a_requester_sees_and_edits_only_their_own_runs_and_decides_nothing(requester, operator):
    own, other = requester.submit(READ, "My own task"), operator.submit(READ, "A private task")
    assert {requester.pages.get(f"/runs/{other}{tab}").status_code for tab in TABS} == {404}
    assert all(
        "A private task" not in requester.pages.get(path).text for path in ("/", "/runs", f"/runs/new?from={other}")
    )
    page = requester.pages.get(f"/runs/{own}").text
    assert ("Edit step" in page, "Approve version" in page) == (True, False)
    assert requester.pages.post(f"/runs/{own}/approve", FORM).status_code == 403


def test_a_requester_cannot_read_a_file_through_a_diff(requester, operator):
    run = requester.submit(plan(step(1, "write_file", path="src/config.py", content="")))
    assert ["MAX_RETRIES" in member.pages.get(f"/runs/{run}").text for member in (requester, operator)] == [False, True]


def test_a_denied_file_is_in_no_diff(admin):
    run = admin.submit(plan(step(1, "write_file", path=".env.local", content="")))
    assert "MODEL_TOKEN" not in admin.pages.get(f"/runs/{run}").text


def test_a_blocked_plan_is_refused_by_the_page_too(admin):
    run = admin.submit(plan(step(1, "read_file", path=".env.local")))
    for form in (FORM, FORM | {"override": "Please"}):
        answer = admin.pages.post(f"/runs/{run}/approve", form, headers=HTMX)
        assert (answer.status_code, "The plan is blocked" in answer.text) == (422, True)
    assert admin.run(run)["status"] == "review"


def test_the_old_button_of_a_cancelled_run_refuses(operator):
    run = operator.submit(READ)
    operator.pages.post(f"/runs/{run}/cancel")
    answer = operator.pages.post(f"/runs/{run}/approve", FORM, headers=HTMX)
    assert (answer.status_code, "was cancelled" in answer.text) == (409, True)


def test_every_page_has_a_strict_policy_and_writes_nothing(operator):
    run = operator.execute(READ)["id"]
    for path in ("/", "/runs", "/runs/new", "/policy", "/account", *(f"/runs/{run}{tab}" for tab in TABS)):
        with CaptureQueriesContext(connection) as queries:
            answer = operator.pages.get(path)
        assert answer.status_code == 200
        assert "default-src 'self'" in answer["Content-Security-Policy"]
        assert "unsafe" not in answer["Content-Security-Policy"]
        assert only_read(queries)


def test_no_template_has_inline_script_or_style():
    inline = re.compile(r"<style|\sstyle=|<script(?! src)|\son[a-z]+=|hx-on")
    assert [path.name for path in (ROOT / "templates").rglob("*.html") if inline.search(path.read_text())] == []


@pytest.mark.parametrize("query", ["page=0", "page=-1", "page=" + "9" * 30, "page=²", "status=%00", "from=x&to=99"])
def test_odd_parameters_break_no_page(query, operator):
    run = operator.submit(READ)
    paths = ("/runs", "/runs/new", f"/runs/{run}/changes", f"/runs/{run}/record")
    assert {operator.pages.get(f"{path}?{query}").status_code for path in paths} == {200}


def test_an_unknown_host_name_says_how_to_add_it(home):
    answer = Client().get("/sign-in", headers={"Host": "dashboard.example.com"})
    assert (answer.status_code, "AGENTUI_HOSTS" in answer.text) == (400, True)


def test_the_inbox_leaves_out_what_one_may_not_approve(operator, admin, home):
    home.policy.write_text("approvals = 2\nself_approval = false\n[tools]\n")
    own, approved, open_to_me = operator.submit(READ), admin.submit(READ), admin.submit(READ)
    operator.call("POST", f"/runs/{approved}/approve", {"version": 1})
    inbox = operator.pages.get("/").text
    assert [f'id="waiting-{run}"' in inbox for run in (own, approved, open_to_me)] == [False, False, True]


def test_the_inbox_leaves_out_what_ones_own_edit_bars_one_from(requester, operator, admin, home):
    def inboxes():
        return [f'id="waiting-{run}"' in each.pages.get("/").text for each in (operator, admin)]

    home.policy.write_text("self_approval = false\n[tools]\n")
    run = requester.submit(READ)
    assert "someone else must approve it" in operator.pages.get(f"/runs/{run}").text
    write = step(2, "write_file", path="reports/a.md", content="${steps.1}") | {"expect": {"contains": "never"}}
    operator.edit(run, plan(*READ["steps"], write))
    assert inboxes() == [False, True]
    assert (admin.approve(run)["status"], inboxes()) == ("waiting", [False, True])
    admin.act(run, "pause")
    assert inboxes() == [True, True]
    admin.act(run, "resume")
    assert (admin.decide(run, 2, "confirm")["replans"], inboxes()) == (1, [True, True])


def test_a_run_says_how_many_of_its_approvals_it_has(operator, home):
    home.policy.write_text("approvals = 2\n[tools]\n")
    run = operator.submit(READ)
    operator.approve(run)
    assert "1 of 2 approvals, from operator" in operator.pages.get(f"/runs/{run}").text


def test_a_direction_mark_is_never_shown_raw(operator):
    steps = step(1, "list_files", path="a\u202eb"), step(2, "write_file", path="reports/\u202edm.sh", content="a")
    run = operator.submit(plan(*steps), task="Tidy \u202eup")
    # A field holds its value as it is, and has the marked text under it.
    assert "\u202e" not in re.sub(r"<input[^>]*>", "", operator.pages.get(f"/runs/{run}").text)


def test_the_examples_make_way_for_other_peoples_runs(requester, operator, admin):
    for _ in range(3):
        admin.submit(READ)
    assert ["Try an example" in each.pages.get("/").text for each in (operator, requester)] == [False, True]
