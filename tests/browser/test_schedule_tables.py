"""Rows and columns that are pasted from a spreadsheet into a schedule's tables."""

import json

from icalendar import Calendar
from playwright.sync_api import expect

from tests.support.browser import barriers, button, live, paste
from tests.support.helpers import plan, step

MEETINGS = [["Sync", "A, B", "60", ""], ["Review", "A, C", "30", "Sync"], ["Wrap-up", "B", "30", ""]]
BUSY = [["A", "Monday", "09:00", "10:00"], ["A", "Monday", "10:00", "11:00"], ["B", "Monday", "11:00", "12:30"]]


def editor(site, look_at):
    problem = {"kind": "schedule", "days": ["Monday"], "meetings": [{"name": "Sync", "people": ["A"], "minutes": 60}]}
    page = look_at(f"/runs/{site.admin.submit(plan(step(1, 'tree_search', problem=problem)))}")
    button(page, "Edit step").click()
    expect(page.get_by_label("Busy: Person")).to_be_visible()
    return page


def table(page, title):
    return page.locator(".editor table", has=page.locator("caption", has_text=title))


def rows_of(page, title):
    rows = table(page, title).evaluate(
        "table => [...table.tBodies[0].rows].map(row => [...row.querySelectorAll('input')].map(cell => cell.value))"
    )
    return [row for row in rows if any(row)]


def empty(page, title):
    table(page, title).evaluate("table => table.querySelectorAll('input').forEach(cell => cell.value = '')")


def written(rows, separator="\t"):
    return "".join(separator.join(row) + "\r\n" for row in rows)


def test_rows_with_everyday_slips_book_nobody_who_is_busy_and_name_who_is_always_free(site, look_at):
    page = editor(site, look_at)
    paste(page.get_by_label("Meetings: Name").first, "Meeting\tAttendees\tDuration\nSync\ta; B; Lee, Jo\t1:00\n")
    busy = "Name\tDay\tFrom\tTo\nA\tMonday\t9:00 AM\t10:00 AM\n\t\t12:30:00\t13:00:00\nB\tmonday\t10am\t12:30 PM\n"
    paste(page.get_by_label("Busy: Person").first, busy)
    assert barriers(page) == []
    button(page, "Save the step").click()
    always_free = page.get_by_text("Counted as always free")
    expect(always_free).to_have_text("Counted as always free, because no times are given for them: Lee, Jo")
    button(page, "Approve version 2").click()
    expect(page.locator(".calendar")).to_contain_text("Sync 13:00 to 14:00")
    expect(page.locator("#answer")).to_contain_text("Verified")
    expect(page.locator("#answer")).to_contain_text("no times are given for them: Lee, Jo")


def test_a_typed_row_with_no_name_is_a_finding(site, look_at):
    page = editor(site, look_at)
    paste(page.get_by_label("Busy: Day").first, "Monday\t09:00\t10:00")
    button(page, "Save the step").click()
    expect(page.locator("#step-1")).to_contain_text("A row has no person's name")


def test_every_layout_of_the_same_rows_fills_the_table_alike(site, look_at):
    page, header = editor(site, look_at), ["Person", "Day", "Start", "End"]
    layouts = [
        written(BUSY, ","),
        written([header, *BUSY], ";"),
        written([["Who is away", "", "", ""], header, *BUSY]),
        written([row[::-1] for row in [header, *BUSY]]),
        written([[*header, "Reason"], *([*row, "Dentist"] for row in BUSY)]),
        written([BUSY[0], ["", "", *BUSY[1][2:]], [], BUSY[2]]),
        written([[f'"{cell}"' for cell in row] for row in BUSY], ", "),
    ]
    for text in layouts:
        empty(page, "Busy")
        paste(page.get_by_label("Busy: Person").first, text)
        assert rows_of(page, "Busy") == BUSY, text


def test_one_pasted_column_changes_no_other_cell_and_keeps_its_gaps(site, look_at):
    page = editor(site, look_at)
    paste(page.get_by_label("Meetings: Name").first, written(MEETINGS))
    paste(page.get_by_label("Meetings: People").first, 'People\nA, C\nB; C\n"A\nB"\n')
    paste(page.get_by_label("Meetings: After").first, "\n\nReview\n")
    paste(page.get_by_label("When: Days"), "Monday\nTuesday\n")
    problem = json.loads(page.locator('textarea[name="arg.problem"]').input_value())
    assert problem["days"] == ["Monday", "Tuesday"]
    assert problem["meetings"] == [
        {"name": "Sync", "people": ["A", "C"], "minutes": 60, "after": []},
        {"name": "Review", "people": ["B", "C"], "minutes": 30, "after": []},
        {"name": "Wrap-up", "people": ["A", "B"], "minutes": 30, "after": ["Review"]},
    ]


def test_rows_that_do_not_fit_change_nothing_and_say_why(site, look_at):
    page = editor(site, look_at)
    causes = {"Review,A,B,30,Sync\n": "the rows have 5 cells", "Name\tPeople\tHours\nReview\tA\t2\n": "where “Hours”"}
    for text, cause in causes.items():
        paste(page.get_by_label("Meetings: Name").first, text)
        expect(page.get_by_text("Nothing was pasted")).to_contain_text(cause)
        assert rows_of(page, "Meetings") == [["Sync", "A", "60", ""]]


def test_offline_a_schedule_goes_from_empty_tables_to_an_ics_file(look_at):
    page = look_at("/runs/new")
    button(page, "Fill in the calendars").click()
    paste(live(page).get_by_label("Meetings: Name"), written(MEETINGS))
    button(page, "Save the step").click()
    button(page, "Approve version 2").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download as .ics").click()
    events = Calendar.from_ical(download.value.path().read_bytes()).events
    assert sorted(event.summary for event in events) == ["Review", "Sync", "Wrap-up"]
