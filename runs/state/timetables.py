"""The answer of a scheduling search: its meetings in order of time, and as an iCalendar file."""

import calendar
import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from pydantic import BaseModel

from runs.downloads import Download
from runs.engine.trees.problems import stated_problem
from runs.engine.trees.problems.schedule import Schedule
from runs.engine.trees.problems.schedule_spec import ScheduleSpec
from runs.engine.trees.problems.times import minutes_of
from runs.errors import NotFound, Refusal
from runs.state.events import if_kept
from runs.state.run_state import RunState

MEDIA_TYPE = "text/calendar"
_WEEKDAYS = {name[:letters].lower(): n for n, name in enumerate(calendar.day_name) for letters in range(3, 10)}
_CONTROLS = re.compile(r"[\0-\x08\v\f\x0e-\x1f\x7f]")  # iCalendar's text cannot hold these
_DATE_FORMATS = ("%Y-%m-%d", "%d %B %Y", "%B %d %Y", "%d %b %Y", "%b %d %Y")


class Booking(BaseModel, frozen=True):
    name: str
    day: str
    start: str
    end: str
    people: tuple[str, ...] = ()


@dataclass(frozen=True)
class Timetable:
    spec: ScheduleSpec
    bookings: list[Booking]
    found_at: datetime

    @classmethod
    def of(cls, state: RunState, number: int) -> "Timetable | None":
        """None unless the step has found a schedule, and none of it has been removed from the record."""
        step = state.step(number)
        if step.resolved is None or step.finished_at is None or not isinstance(step.output, dict):
            return None
        problem, found = stated_problem(step.resolved.args), if_kept(list[Booking], step.output.get("answer"))
        if not isinstance(problem, Schedule) or not found or [each.name for each in found] != problem.names:
            return None
        days, pairs = problem.spec.days, zip(found, problem.meetings, strict=True)
        if any(each.day not in days for each in found):
            return None
        bookings = [booking.model_copy(update={"people": tuple(meeting.people)}) for booking, meeting in pairs]
        return cls(problem.spec, sorted(bookings, key=lambda b: (days.index(b.day), b.start)), step.finished_at)

    @property
    def dates(self) -> dict[str, date | None]:
        """The date of each day that has a meeting, if its name tells. A weekday is the next of that name."""
        last, dates = self.found_at.date(), {}
        for day in self.spec.days:
            dates[day] = _date_of(day, last)
            last = dates[day] or last
        return {booking.day: dates[booking.day] for booking in self.bookings}


def _date_of(day: str, after: date) -> date | None:
    words = re.split(r"[\s,.]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", day.lower()).strip(" ."))
    if len(words) == 1 and words[0] in _WEEKDAYS:
        return after + timedelta(days=(_WEEKDAYS[words[0]] - after.weekday() - 1) % 7 + 1)
    for pattern in _DATE_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(" ".join(word for word in words if word not in _WEEKDAYS), pattern).date()
    return None


def download_ics(state: RunState, number: int, given: Sequence[date]) -> Download:
    """`given` is empty, or has a date for each day with a meeting. Times have no zone, so they are local anywhere."""
    from icalendar import Calendar, Event

    if (timetable := Timetable.of(state, number)) is None:
        raise NotFound("not_found", f"Step {number} of run {state.run.pk} has not found a schedule.")
    guessed = timetable.dates
    known = list(given) or [each for each in guessed.values() if each]
    if len(known) != len(guessed) or date.max in known:
        raise Refusal("invalid_request", f"Give one `date`, as YYYY-MM-DD, for each of: {', '.join(guessed)}.")
    midnights = {day: datetime.combine(each, time()) for day, each in zip(guessed, known, strict=True)}
    file = Calendar.new(prodid="-//agentui//Schedule//EN")
    for booking in timetable.bookings:
        start, end = (midnights[booking.day] + timedelta(minutes=minutes_of(t)) for t in (booking.start, booking.end))
        # The task's digest is salted. With the same UID, a second import updates a meeting and does not double it.
        uid = hashlib.sha256(f"{state.run.task_id} {state.run.pk} {number} {booking.name}".encode()).hexdigest()[:32]
        name, people = (_CONTROLS.sub(" ", text) for text in (booking.name, f"With {'; '.join(booking.people)}"))
        file.add_component(
            Event.new(summary=name, description=people, start=start, end=end, uid=uid, stamp=timetable.found_at)
        )
    return Download(f"run-{state.run.pk}-schedule.ics", MEDIA_TYPE, [file.to_ical()])
