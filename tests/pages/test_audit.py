import asyncio
import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from runs.actions.change import change
from runs.actions.forgetting import Removal, forget
from runs.audit.leaks import Leak
from runs.audit.ledger import SYSTEM
from runs.audit.search import index, inverted
from runs.models import Chain, Event, EventKind, Run
from runs.models.mentions import EventMentions, RunMentions
from runs.web.forms.event_names import kind_choices
from runs.web.presenters import paging, sheets
from tests.support.audit import FAILING, READ, UNLISTED, WRITE, found, listed, rows_in, sheet, text_of
from tests.support.helpers import plan, step
from tests.support.postgres import only_read

PAGES = ("/audit", "/audit/replans", "/audit/overview", "/audit/events/system/1")
SHEETS = ("/audit/events.csv", "/audit/replans.csv", "/audit/overview.csv")


@pytest.fixture
def written(requester, operator, admin):
    """A run that one person asked for, another approved, and a third confirmed."""
    run = requester.submit(WRITE, task="Sum up the café's invoices, 請求書")
    operator.approve(run, comment="Checked with finance")
    admin.decide(run, 2, "confirm")
    index.catch_up()
    return run


def comment(run, times):
    with change(run, SYSTEM) as c:
        for _ in range(times):
            c.record(EventKind.STEP_COMMENTED, {"step": 1}, comment="Noted")


def test_runs_are_found_by_each_filter_and_by_several(written, operator, auditor):
    other = operator.submit(plan(step(1, "list_files")), task="Look around")
    index.catch_up()
    today = timezone.now().date()
    only_written = [
        *({"q": q} for q in ("CAFE invoice", "invoices finance", "請求", "MAX_RETRIES")),
        *({"file": f} for f in ("reports/q3/summary.md", "./reports/", "reports\\q3", "Summary.md")),
        *({"person": name} for name in ("requester", "ADMIN")),
        {"tool": "write_file"},
        {"status": "succeeded"},
        {"kind": "step.confirmed"},
        {"kind": "decisions", "person": "operator", "since": today, "until": today},
    ]
    assert [each for each in only_written if listed(auditor, **each) != [written]] == []
    assert listed(auditor, person="operator") == [other, written]
    day = timedelta(days=1)
    none = [{"q": "invoices around"}, {"file": "report"}, {"since": today + day}, {"until": today - day}]
    assert [each for each in none if listed(auditor, **each)] == []


def test_a_file_finds_the_decisions_that_let_it_be_written(written, operator, auditor):
    operator.execute(READ)
    index.catch_up()
    decisions = sheet(auditor, "/audit/events.csv", file="reports/q3/summary.md", kind="decisions")
    assert [row["what happened"] for row in decisions] == ["admin confirmed step 2", "operator approved version 1"]
    assert found(auditor, tool="write_file", kind="step.succeeded") == ["step.succeeded"]


def test_events_are_found_by_text_person_status_run_and_date(written, operator, auditor):
    other = operator.submit(READ)
    assert found(auditor, q="finance") == ["plan.approved"]
    assert found(auditor, person="admin") == ["step.confirmed"]
    assert found(auditor, status="review") == found(auditor, run=other) == ["run.submitted", "plan.proposed"]
    assert found(auditor, q="requester", kind="user.created") == ["user.created"]
    assert found(auditor, kind="system", q="admin") == ["user.created", "token.created"]
    assert len(found(auditor, kind="system")) == Chain.objects.get(pk=Chain.SYSTEM).seq
    assert len(found(auditor, since=timezone.now().date())) == Event.objects.count()
    assert found(auditor, until="2020-01-01") == []
    assert found(auditor, q="pem") == []  # the policy's text is in every approval


def test_filters_combine_alike_on_the_page_and_in_the_sheet(written, operator, auditor):
    waiting = operator.submit(READ, task="Ask finance")
    index.catch_up()
    today = timezone.now().date()
    searches = [
        ({"status": "succeeded", "q": "finance"}, ["plan.approved"]),
        ({"status": "review", "q": "finance", "since": today, "until": today}, ["run.submitted"]),
        ({"status": "succeeded", "q": "finance invoices"}, []),  # in one run, but in no one event
        ({"status": "succeeded", "person": "operator", "kind": "decisions"}, ["plan.approved"]),
        ({"status": "succeeded", "tool": "write_file", "person": "admin"}, ["step.confirmed"]),
        ({"status": "review", "person": "requester"}, []),
        ({"status": "review", "kind": "system"}, []),
        ({"status": "review", "run": written}, []),
        ({"run": waiting, "q": "finance"}, ["run.submitted"]),
    ]
    for filters, kinds in searches:
        on_page = re.findall(r'href="/audit/events/[^"]+"', auditor.pages.get("/audit", filters).text)
        assert (found(auditor, **filters), len(on_page)) == (kinds, len(kinds)), filters


def test_overrides_are_found_and_show_what_was_overridden(admin, auditor):
    admin.execute(READ)
    run = admin.submit(UNLISTED)
    admin.approve(run, override="Agreed with the owner")
    index.catch_up()
    assert listed(auditor, kind="overrides") == [run]
    [link] = re.findall(r'href="(/audit/events/[^"]+)"', auditor.pages.get("/audit?kind=overrides").text)
    page = text_of(auditor.pages.get(link))
    assert all(text in page for text in ("Agreed with the owner", "(paths.write)", "Hello", "max_steps"))


def test_a_step_shows_who_allowed_it_and_the_call_that_they_saw(written, auditor):
    seq = auditor.events(written, "step.succeeded")[-1]["seq"]
    page = text_of(auditor.pages.get(f"/audit/events/run-{written}/{seq}"))
    assert re.search("Allowed by.*operator approved version 1.*admin confirmed step 2.*real values.*MAX_RETRIES", page)


def test_a_withdrawn_confirmation_allowed_nothing(operator, admin):
    run = operator.execute(WRITE)["id"]
    operator.act(run, "pause")
    admin.decide(run, 2, "confirm")
    operator.edit(run, plan(*READ["steps"], step(2, "write_file", path="reports/b.md", content="Hello")))
    operator.approve(run)
    seq = operator.events(run, "step.succeeded")[-1]["seq"]
    page = text_of(operator.pages.get(f"/audit/events/run-{run}/{seq}"))
    assert ("operator approved version 2" in page, "version 1" in page, "confirmed" in page) == (True, False, False)


@pytest.mark.slow
def test_each_kind_of_event_has_a_page_also_after_retention(written, operator, auditor):
    operator.act(operator.execute(FAILING)["id"], "cancel")
    for _ in ("with its content", "without"):
        one_of_each = {event.kind: f"/audit/events/{event.chain_id}/{event.seq}" for event in Event.objects.all()}
        pages = [auditor.pages.get(path) for path in (*one_of_each.values(), *PAGES, "/runs")]
        assert {(page.status_code, "An event of the kind" in page.text) for page in pages} == {(200, False)}
        for chain in Chain.objects.exclude(run=None):
            forget(SYSTEM, chain, Removal.by_age(0))
    missing = ("run-99/1", "system/0", f"system/{'9' * 30}")
    assert {auditor.pages.get(f"/audit/events/{each}").status_code for each in missing} == {404}


def test_an_events_page_says_when_its_record_was_tampered_with(written, auditor):
    Event.objects.filter(kind=EventKind.PLAN_APPROVED).update(actor="admin")
    assert "does not verify" in auditor.pages.get(f"/audit/events/run-{written}/3").text


def test_an_event_that_has_lost_a_field_takes_no_page_down(written, auditor):
    approval = Event.objects.get(kind=EventKind.PLAN_APPROVED)
    Event.objects.filter(pk=approval.pk).update(body=approval.body.replace('"version"', '"other"'))
    assert "Does not verify Event 3" in text_of(auditor.pages.get(f"/runs/{written}/record"))
    assert "plan.approved , which cannot be read" in text_of(auditor.pages.get("/audit"))


def test_a_runs_record_leads_to_the_audit_for_those_who_may_open_it(written, auditor, requester):
    link = f'href="/audit/events/run-{written}/3"'
    assert [link in each.pages.get(f"/runs/{written}/record/3").text for each in (auditor, requester)] == [True, False]


def test_a_requester_searches_only_their_own_runs(written, requester, operator):
    operator.submit(READ, task="More invoices")
    index.catch_up()
    assert listed(requester, q="invoices") == [written]
    assert [(row["run"], row["approved by"]) for row in sheet(requester, "/runs.csv")] == [(str(written), "operator")]
    assert {requester.pages.get(path).status_code for path in PAGES + SHEETS} == {403}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("since=yesterday", "From: Give a date"),
        ("until=9999-12-31", "To: Give a year"),
        ("since=2026-02-02&until=2026-02-01", "To: This is before 2026-02-02"),
        ("status=%00", "Run status: There is no"),
        ("kind=<b>", "There is no"),
        ("q=*", "Text: Only letters and digits"),
        ("person=a%00b", "Person: Take out the NUL"),
        ("file=" + "x" * 999, "File or folder: Use at most 200"),
        ("page=" + "9" * 30, "Page: Give a whole number"),
    ],
)
def test_a_bad_filter_is_named(query, message, auditor):
    for page, csv in (("/runs", "/runs.csv"), ("/audit", SHEETS[0]), ("/audit/replans", SHEETS[1])):
        assert message in text_of(auditor.pages.get(f"{page}?{query}"))
        refused = auditor.pages.get(f"{csv}?{query}")
        assert (refused.status_code, message in text_of(refused)) == (422, True)


def test_what_is_typed_is_never_query_syntax(written, auditor):
    assert listed(auditor, q='"invoices* (sum') == [written]
    assert listed(auditor, q="invoices OR nothing") == listed(auditor, file="%") == listed(auditor, tool="'") == []


def test_pages_keep_the_filters_and_the_sheet_has_every_row(operator, monkeypatch):
    monkeypatch.setattr(paging, "_IDS_AT_ONCE", 25)
    comment(operator.submit(READ), 60)
    first = operator.pages.get("/audit?kind=step.commented")
    assert ("1 to 50 of 60" in first.text, "?kind=step.commented&amp;page=2" in first.text) == (True, True)
    assert "51 to 60 of 60" in operator.pages.get("/audit?kind=step.commented&page=2").text
    assert "ends before page 3" in operator.pages.get("/audit?kind=step.commented&page=3").text
    assert [int(row["event"]) for row in sheet(operator, SHEETS[0], kind="step.commented")] == list(range(62, 2, -1))


def test_a_page_of_a_text_search_has_the_newest_that_pass_the_other_filters(operator, monkeypatch):
    monkeypatch.setattr(paging, "_COUNTED_AHEAD", 55)
    waiting, ended = operator.submit(READ), operator.execute(READ)["id"]
    comment(waiting, 60)
    comment(ended, 60)
    index.catch_up()
    query = "/audit?q=noted&status=review&since=2020-01-01"
    first, second = (operator.pages.get(f"{query}&page={page}").text for page in (1, 2))
    assert ("1 to 50 of over 55" in first, "51 to 60 of 60" in second) == (True, True)
    assert re.findall(r"/audit/events/([^\"]+)", first + second) == [f"run-{waiting}/{n}" for n in range(62, 2, -1)]


def test_a_sheet_holds_no_formula_and_keeps_its_text(operator):
    tasks = ["=1+1", "@SUM(A1)", "\x01 -2+3", 'Zoë said "a,b";=1\nand more']
    for task in tasks:
        operator.submit(READ, task=task)
    data = b"".join(operator.pages.get("/runs.csv").streaming_content)
    assert data.startswith(b"\xef\xbb\xbf")
    assert [row["task"] for row in rows_in(data)][::-1] == ["'=1+1", "'@SUM(A1)", "'-2+3", tasks[3]]


def test_under_asgi_a_sheet_is_sent_as_it_is_made():
    batches = iter([[1], [2], [3]])

    async def start():
        chunks = aiter(sheets.sheet("numbers", {"n": int}, batches))
        return [await anext(chunks), await anext(chunks)]

    assert asyncio.run(start())[1] == b"1\r\n"
    assert list(batches) == [[2], [3]]


def test_replans_show_their_cause_diff_and_approver(operator, admin, auditor):
    fixed, waiting = (operator.execute(FAILING)["id"] for _ in range(2))
    operator.edit(fixed, plan(step(3, "read_file", path="README.md")))
    admin.approve(fixed)
    index.catch_up()
    rows = sheet(auditor, SHEETS[1])
    assert [(int(r["run"]), r["approved by"], r["approved version"]) for r in rows] == [
        (waiting, "", ""),
        (fixed, "admin", "3"),
    ]
    page = text_of(auditor.pages.get("/audit/replans?person=admin"))
    assert re.search("1 found.*step 1 did not give what was expected Edited, and approved by admin.*1 added", page)
    assert sheet(auditor, SHEETS[1], kind="plan.drifted") == []


def test_the_overview_counts_outcomes_waits_rules_replans_and_spend(operator, auditor, claude, monkeypatch):
    claude.will("An answer.", plan(step(2, "list_files")))
    blocked = operator.submit(plan(step(1, "read_file", path=".env"), step(2, "read_file", path=".env.local")))
    cost = sum(operator.execute(each)["usage"]["cost_usd"] for each in (plan(step(1, "synthesize")), FAILING))
    later = timezone.now() + timedelta(hours=2.5)
    monkeypatch.setattr(timezone, "now", lambda: later)
    operator.act(blocked, "reject", version=1)
    page = text_of(auditor.pages.get("/audit/overview"))
    assert "Done 1 Rejected 1 Not ended 1" in page
    assert re.search("nine in ten within 3 h.*Under a minute 2 .* 1 to 8 hours 1 ", page)
    assert ("paths.deny .env* 1" in page, "After a failure 1" in page, f"${cost:.4f} in this" in page) == (True,) * 3
    assert sum(float(row["cost (USD)"]) for row in sheet(auditor, SHEETS[2])) == pytest.approx(cost)
    assert "No run was submitted" in auditor.pages.get("/audit/overview?until=2020-01-01").text
    assert len(sheet(auditor, SHEETS[2], since="2000-01-01", until="2199-12-31")) <= 62


def test_a_removed_value_leaves_the_index(requester, auditor):
    run = requester.submit(READ, task="Invoices, with the password zqhunter27731")
    requester.act(run, "cancel")
    index.catch_up()
    assert listed(auditor, q="zqhunter27731") == [run]
    forget(SYSTEM, Chain.objects.get(run=run), Removal.of_value(Leak("zqhunter27731")))
    assert listed(auditor, q="zqhunter27731") == found(auditor, q="zqhunter27731") == []
    index.catch_up()
    assert (listed(auditor, q="zqhunter27731"), listed(auditor, q="invoices")) == ([], [run])


def test_a_removal_reaches_rows_that_were_on_their_way(written, auditor):
    on_their_way = [*EventMentions.objects.filter(chain__run=written), *RunMentions.objects.all()]
    forget(SYSTEM, Chain.objects.get(run=written), Removal.by_age(0))
    for row in on_their_way:
        row.save()
    index.catch_up()
    assert listed(auditor, q="finance") == found(auditor, q="finance") == []


def test_the_index_follows_a_run_and_can_be_made_again(requester, operator):
    run = requester.submit(READ, task="Invoices")
    index.index_new_events()
    operator.approve(run, comment="Finance agrees")
    index.catch_up()
    assert listed(operator, q="invoices finance") == [run]
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("DROP TABLE runs_runmentions_fts")
    inverted.install()
    assert listed(operator, q="invoices finance") == [run]
    index.rebuild()
    assert (listed(operator, q="invoices finance"), EventMentions.objects.count()) == ([run], Event.objects.count())


def test_a_damaged_event_does_not_hold_up_the_index(operator):
    run = operator.submit(READ, task="Invoices")
    Event.objects.filter(chain=Chain.SYSTEM).update(body="{")
    index.catch_up()
    assert listed(operator, q="invoices") == [run]


def test_a_search_says_when_the_index_is_behind(operator):
    operator.submit(READ)
    assert "not caught up" not in operator.pages.get("/audit?q=task").text
    Event.objects.update(at=timezone.now() - timedelta(minutes=1))
    assert ["not caught up" in operator.pages.get(path).text for path in ("/audit?q=task", "/audit")] == [True, False]


@pytest.mark.slow
def test_no_page_needs_more_queries_for_more_runs_or_writes_anything(written, operator):
    def counts(run):
        index.catch_up()
        paths = ["/", "/runs", "/runs?q=task&status=review", "/audit?file=src&since=2020-01-01", *PAGES]
        counted = {}
        for path in paths + [f"/runs/{{}}{tab}" for tab in ("", "/changes", "/result", "/record")]:
            with CaptureQueriesContext(connection) as queries:
                assert operator.pages.get(path.format(run)).status_code == 200
            assert only_read(queries)
            counted[path] = len(queries)
        return counted

    def grow(steps):
        operator.execute(FAILING)
        return operator.execute(plan(*(step(n, "search", query=f"q{n}") for n in range(1, steps + 1))))["id"]

    few = counts(grow(2))
    assert counts([grow(12) for _ in range(3)][-1]) == few
    assert Run.objects.count() == 9


def test_every_kind_of_event_has_a_name_in_the_filter():
    assert {kind for _, named in kind_choices(of_system=True) for kind, _ in named} == set(EventKind)
