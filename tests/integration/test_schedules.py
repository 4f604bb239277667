"""A schedule, from empty tables to a calendar file."""

from datetime import date, datetime, timedelta

import pytest
from icalendar import Calendar

from tests.support.helpers import plan, step
from tests.support.inline import codes, refusal, work
from tests.support.schedules import week


def solved(member, problem):
    return member.execute(plan(step(1, "tree_search", problem=problem)))


def on_days(*days, name="Sync", **problem):
    return {"kind": "schedule", "days": days, "meetings": [{"name": name, "people": ["A"], "minutes": 60}]} | problem


def events(response):
    assert response["Content-Type"].startswith("text/calendar")
    return Calendar.from_ical(b"".join(response)).events


def download(member, run, query=""):
    return member.request("GET", f"/runs/{run['id']}/steps/1/schedule.ics{query}")


def test_the_ics_file_has_every_meeting_on_the_next_days_of_those_names(operator):
    run = solved(operator, week())
    found = events(operator.pages.get(f"/runs/{run['id']}/steps/1/schedule.ics"))
    assert {(e.summary, f"{e.start:%A %H:%M}", f"{e.end:%H:%M}") for e in found} == {
        (each["name"], f"{each['day']} {each['start']}", each["end"]) for each in run["result"]["answer"]
    }
    assert found[-1].start - found[0].start < timedelta(days=5)
    assert date.today() <= found[0].start.date()
    assert next(e.description for e in found if e.summary == "Budget") == "With Legal; Sales; Security"
    assert [e.uid for e in events(download(operator, run))] == list(dict.fromkeys(e.uid for e in found))


@pytest.mark.parametrize("day", ["2027-03-04", "Thu 2027-03-04", "Thursday, 4th March 2027", "Mar 4, 2027"])
def test_a_day_that_is_a_date_keeps_that_date(day, operator):
    [event] = events(download(operator, solved(operator, on_days(day, hours=["23:00", "24:00"]))))
    assert (event.start, event.end) == (datetime(2027, 3, 4, 23), datetime(2027, 3, 5))


@pytest.mark.parametrize("day", ["Day 1", "03/04/2027", "Mon 4"])
def test_a_day_that_tells_no_date_is_asked_for(day, operator):
    run = solved(operator, on_days(day))
    assert refusal(download(operator, run)) == (422, "invalid_request")
    assert operator.pages.get(f"/runs/{run['id']}/steps/1/schedule.ics?date=soon").status_code == 422
    assert events(download(operator, run, "?date=2027-04-03"))[0].start == datetime(2027, 4, 3, 9)


def test_a_meetings_name_stays_text_in_the_file(operator):
    name = "a, b; c\nEND:VEVENT\nBEGIN:VEVENT"
    [event] = events(download(operator, solved(operator, on_days("Monday", name=f"{name}\vpasted\x1bin"))))
    assert event.summary == f"{name} pasted in"


def test_a_step_that_found_no_schedule_has_no_file(operator):
    impossible = solved(operator, on_days("Monday", free={"A": []}))
    assert (impossible["result"]["outcome"], refusal(download(operator, impossible))) == (
        "impossible",
        (404, "not_found"),
    )


@pytest.mark.parametrize(
    ("task", "mode"),
    [
        ("Find a time for 3 meetings of 24 people, on 5 days from 9 to 17", "tree"),
        ("When can Design and Legal meet?", "tree"),
        ("Schedule our team's meetings for next week", "plan"),
    ],
)
def test_offline_a_typed_scheduling_task_leads_to_empty_tables(task, mode, operator):
    run = operator.call("POST", "/runs", {"task": task, "mode": mode})["id"]
    work()
    assert operator.run(run)["steps"][0]["args"]["problem"]["meetings"] == []
    assert "needs_model" not in codes(operator.run(run))
    assert "Fill in the tables" in operator.pages.get(f"/runs/{run}").text


def test_offline_any_other_problem_in_free_text_offers_the_tables(operator):
    run = operator.call("POST", "/runs", {"task": "Termine für das Team finden", "mode": "tree"})["id"]
    work()
    assert "Make it a schedule" in operator.pages.get(f"/runs/{run}").text
