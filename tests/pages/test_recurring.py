"""The pages of saved plans, schedules and standing approvals."""

import re
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from runs.models import Event, EventKind, SavedPlan, Schedule
from tests.support.helpers import ROOT, plan, step
from tests.support.pages import said
from tests.support.record import printed
from tests.support.recurring import REPORT, TOMORROW, approve_standing, come, edit, save, schedule, set_policy, start

MARKUP = "<b onclick=x>"


def post(member, path, **form):
    return member.pages.post(path, form, follow=True)


def test_from_a_run_to_a_report_that_needs_no_person(operator, home):
    run = operator.execute(plan(step(1, "write_file", path="reports/spring.md", content="About spring")))["id"]
    assert f"/runs/{run}/save" in operator.pages.get(f"/runs/{run}").text
    row = {"value": ["spring", ""], "label": ["The season", ""], "type": ["text", "text"]}
    assert 'name="input.the_season" value="spring"' in " ".join(
        post(operator, f"/runs/{run}/save", name="Seasons", **row).text.split()
    )
    saved, inputs = SavedPlan.objects.get().pk, {"input.the_season": "autumn"}
    page = said(post(operator, f"/schedules/new?plan={saved}", cron="0 9 * * MON", zone="Europe/Berlin", **inputs))
    assert "Each run waits for a person" in page
    assert len(re.findall(r"Mon \d+ \w+ \d+, 09:00 CES?T", page)) == 5
    weekly = Schedule.objects.get().pk
    address = f"/saved/{saved}/approve?schedule={weekly}"
    assert "\nreports/autumn.md</textarea>" in operator.pages.get(address).text
    page = said(post(operator, address, version=1, until=TOMORROW, paths="reports/autumn.md\r\n", **inputs))
    assert "its runs need no person" in page
    page = said(operator.pages.get(f"/runs/{come(operator, weekly)['run']}"))
    assert f"saved plan · schedule {weekly}" in page
    assert "approved by operator (standing approval)" in page
    assert (home.workspace / "reports/autumn.md").read_text() == "About autumn"


def test_the_manuals_example_and_the_editors_are_imported_and_run(operator):
    [example] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/recurring.md").read_text(), re.DOTALL)
    offered = operator.pages.get("/saved/new").context["text"]
    post(operator, "/saved/new", document=offered, file=SimpleUploadedFile("a.yaml", example.encode("utf-16")))
    post(operator, "/saved/new", document=offered)
    runs = [start(operator, each.pk) for each in SavedPlan.objects.all()]
    assert [(run["preview"]["status"], run["findings"]) for run in runs] == [("ready", [])] * 2


@pytest.mark.parametrize(
    ("path", "form", "message"),
    [
        ("/saved/new", {"document": "name: typed"}, "an object with"),
        ("/saved/{}/edit", {"version": 7, "document": "name: typed\nplan: [Read]"}, "you had version 7"),
        ("/saved/{}/start", {"version": 1, "input.word": "typed", "input.day": "soon"}, "must be a date"),
        ("/saved/{}/approve", {"version": 1, "until": "soon", "paths": "typed"}, "as a date"),
        ("/schedules/new", {"cron": "daily", "zone": "UTC", "task": "typed"}, "five fields"),
    ],
)
def test_a_refused_form_says_why_and_keeps_what_was_typed(operator, path, form, message):
    answer = operator.pages.post(path.format(save(operator)), form)
    assert answer.status_code in (409, 422)
    assert message in answer.text
    assert re.search(r'typed(\nplan: \[Read\])?(</textarea>|")', answer.text)


def test_the_suggested_paths_follow_a_date_that_moves(operator):
    page = post(operator, f"/saved/{save(operator)}/approve", **{"input.day": "today"})
    assert (page.context["paths"], page.context["steps"]) == ("reports/????-??-??.md", [2])


def test_a_second_approver_is_offered_the_same_terms(operator, admin, home):
    set_policy(home, "approvals = 2")
    saved = save(operator)
    weekly, first = schedule(operator, saved_plan=saved), approve_standing(operator, saved, paths=["reports/2*"])
    assert "it needs 1 more approval" in said(admin.pages.get(f"/schedules/{weekly}"))
    offer = f"/saved/{saved}/approve?like={first}"
    assert [offer in each.pages.get(f"/saved/{saved}").text for each in (operator, admin)] == [False, True]
    assert admin.pages.get(offer).context["paths"] == "reports/2*"


def test_after_an_edit_each_page_says_that_the_approval_no_longer_holds(operator, admin):
    saved = save(operator)
    weekly = schedule(operator, saved_plan=saved)
    approve_standing(operator, saved)
    edit(admin, saved, name="Monday report")
    for path in (f"/saved/{saved}", f"/schedules/{weekly}", f"/runs/{come(operator, weekly)['run']}"):
        assert "The saved plan has been edited since" in said(operator.pages.get(path))
    assert "From a plan that admin saved" in said(operator.pages.get(path))


def test_a_schedule_promises_no_unattended_run_once_the_policy_blocks_its_plan(operator, home):
    saved = save(operator)
    weekly = schedule(operator, saved_plan=saved)
    approve_standing(operator, saved)
    set_policy(home, "[paths]\nwrite = []")
    page = said(operator.pages.get(f"/schedules/{weekly}"))
    assert ("need no person" in page, "to review it. The plan is blocked" in page) == (False, True)


def test_a_schedule_names_the_run_that_holds_it_up(operator):
    weekly = schedule(operator, saved_plan=save(operator))
    run = come(operator, weekly)["run"]
    assert f"Run {run} waits for a person. No other starts" in said(operator.pages.get(f"/schedules/{weekly}"))
    operator.act(run, "cancel")
    assert "No other starts" not in said(operator.pages.get(f"/schedules/{weekly}"))


def test_a_typing_error_does_not_hide_that_someone_else_has_edited_the_plan(operator, admin):
    saved = save(operator)
    edit(admin, saved, name="Monday report")
    for document, offered in (("name: [", 1), ("name: Mine\nplan: [Read]", 2)):
        page = operator.pages.post(f"/saved/{saved}/edit", {"version": 1, "document": document}).text
        assert f'name="version" value="{offered}"' in page
        assert ("admin has saved version 2" in page) == (offered == 2)


def test_a_run_under_a_standing_approval_is_no_review_in_the_overview(operator):
    saved = save(operator)
    approve_standing(operator, saved)
    assert start(operator, saved)["status"] == "succeeded"
    assert "No review of these runs has ended" in operator.pages.get("/audit/overview").text


def test_the_permissions_page_lists_and_revokes_standing_approvals(operator, auditor, requester):
    saved = save(operator)
    revoke = f"/standing-approvals/{approve_standing(operator, saved)}/revoke"
    start(operator, saved)
    pages = [each.pages.get("/permissions") for each in (operator, auditor, requester)]
    assert [("Weekly report" in page.text, revoke in page.text) for page in pages] == [
        (True, True),
        (True, False),
        (False, False),
    ]
    assert "1 run Revoke Word TODO Day today May change reports/*.md Confirmation not needed for step 2" in said(
        pages[0]
    )
    operator.pages.post(revoke)
    assert "Weekly report" not in operator.pages.get("/permissions").text


def test_a_requester_is_not_told_what_a_preview_changed(requester, operator):
    saved = save(operator)
    approve_standing(operator, saved, paths=[])
    run = start(requester, saved)["id"]
    pages = [said(each.pages.get(f"/runs/{run}")) for each in (requester, operator)]
    assert [("No standing approval covers" in page, "would change, which" in page) for page in pages] == [
        (True, False),
        (True, True),
    ]


def test_markup_stays_text(operator):
    inputs = [{"name": "word", "label": MARKUP, "default": MARKUP}, REPORT["inputs"][1]]
    saved = save(operator, name=MARKUP, task=MARKUP + " ${inputs.word}", inputs=inputs)
    weekly = schedule(operator, saved_plan=saved)
    standing = approve_standing(operator, saved, paths=[MARKUP])
    schedule(operator, task=MARKUP)
    come(operator, weekly)
    own = (f"/saved/{saved}{part}" for part in ("", "/edit", "/approve", f"/approve?like={standing}"))
    for path in ("/saved", "/schedules", f"/schedules/{weekly}", f"/schedules/{weekly}/edit", "/permissions", *own):
        text = operator.pages.get(path).text
        assert MARKUP not in text, path
        assert "&lt;b onclick" in text, path


def test_audit_shows_every_event_of_recurring_work(operator):
    saved = save(operator)
    weekly = schedule(operator, saved_plan=saved)
    approve_standing(operator, saved)
    come(operator, weekly)
    come(operator, weekly, late=timedelta(hours=1))
    edit(operator, saved, name="Monday report")
    come(operator, weekly)
    for path in (
        *(f"/schedules/{weekly}/{action}" for action in ("pause", "resume", "remove")),
        f"/saved/{saved}/remove",
    ):
        operator.pages.post(path)
    kinds = {kind for kind in EventKind if kind.startswith(("saved_plan.", "schedule.", "standing_approval."))}
    events = Event.objects.filter(kind__in=[*kinds, EventKind.RUN_SUBMITTED, EventKind.PLAN_APPROVED])
    assert {event.kind for event in events} > kinds
    for event in events:
        assert "cannot be read" not in said(operator.pages.get(f"/audit/events/{event.chain_id}/{event.seq}"))


@pytest.mark.django_db(transaction=True)
def test_a_value_that_is_forgotten_leaves_saved_work_and_ends_its_approval(operator):
    leaked = {"word": "a-leaked-value"}
    saved = save(operator, task="Report on ${inputs.word}, not a-leaked-value")
    weekly = schedule(operator, saved_plan=saved, inputs=leaked)
    approve_standing(operator, saved, inputs=leaked)
    printed("forget", "--value", typed=b"a-leaked-value\n")
    for path in (f"/saved/{saved}", f"/schedules/{weekly}", "/permissions"):
        page = said(operator.pages.get(path))
        assert ("a-leaked-value" in page, "not what was approved" in page) == (False, True)
