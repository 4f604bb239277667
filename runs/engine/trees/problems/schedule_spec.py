"""A scheduling problem as a person or a model states it, and what can be wrong with it."""

from collections import Counter
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal, Self

from pydantic import Field

from runs.engine.schemas import hint
from runs.engine.toolkit.tool import Arguments
from runs.engine.trees.problems.names import Spellings, separate, typos
from runs.engine.trees.problems.times import may_mean_afternoon, minutes_of

Name = Annotated[str, Field(min_length=1, max_length=100)]
Time = Annotated[str, Field(description="HH:MM")]


class Period(Arguments):
    day: Name
    start: Time
    end: Time


class Meeting(Arguments):
    name: Name
    people: list[Name] = Field(min_length=1, max_length=100)
    minutes: int = Field(ge=1, le=1440)
    after: list[Name] = Field([], description="Meetings that must have ended before this one starts.")


class ScheduleSpec(Arguments):
    kind: Literal["schedule"]
    days: list[Name] = Field(min_length=1, max_length=31, description="Names or dates, the earliest first.")
    hours: list[Time] = Field(["09:00", "17:00"], min_length=2, max_length=2)
    step_minutes: int = Field(30, ge=5, le=1440, description="The time between possible starts.")
    busy: dict[str, list[Period]] = Field({}, description="When each person cannot meet.")
    free: dict[str, list[Period]] = Field({}, description="The only times at which each person named here can meet.")
    meetings: list[Meeting] = Field(min_length=1, max_length=50)

    def tidied(self) -> Self:
        """The problem with one spelling for each person, day and meeting, and with `A; B` as two people."""
        people, days = Spellings(), Spellings(self.days)
        titles = Spellings(meeting.name for meeting in self.meetings)

        def named(names: str) -> list[str]:
            return [people.of(name) for name in separate(names)]

        def merged(calendars: dict[str, list[Period]]) -> dict[str, list[Period]]:
            own: dict[str, list[Period]] = {}
            for names, periods in calendars.items():
                for person in named(names):
                    own.setdefault(person, []).extend(p.model_copy(update={"day": days.of(p.day)}) for p in periods)
            return own

        def respelt(meeting: Meeting) -> Meeting:
            attending = list(dict.fromkeys(person for names in meeting.people for person in named(names)))
            after = [titles.of(title) for title in meeting.after]
            return meeting.model_copy(update={"name": titles.of(meeting.name), "people": attending, "after": after})

        calendars = {"busy": merged(self.busy), "free": merged(self.free)}
        lists = {"days": [days.of(day) for day in self.days], "meetings": [respelt(each) for each in self.meetings]}
        return self.model_copy(update=calendars | lists)

    def attending(self) -> list[str]:
        return list(dict.fromkeys(person for meeting in self.meetings for person in meeting.people))

    def always_free(self) -> list[str]:
        return [person for person in self.attending() if not self.busy.get(person) and person not in self.free]

    def idle(self) -> list[str]:
        """The people who have times in a calendar, but attend no meeting."""
        attending = set(self.attending())
        owners = [*(person for person, periods in self.busy.items() if periods), *self.free]
        return [person for person in dict.fromkeys(owners) if person not in attending]

    def faults(self) -> Iterator[str]:
        """What is wrong with a tidied problem, beyond its schema."""
        yield from self._calendar_faults()
        titles = [meeting.name for meeting in self.meetings]
        for field, names in (("days", self.days), ("meetings", titles)):
            yield from (f"`{field}` has `{name}` twice." for name, count in Counter(names).items() if count > 1)
        for meeting in self.meetings:
            for name in meeting.after:
                if name not in titles:
                    yield f"`{meeting.name}` comes after `{name}`, which is no meeting{hint(name, titles)}."
        yield from typos(self.attending(), (self.busy | self.free).keys(), self.idle())
        try:
            TopologicalSorter({meeting.name: meeting.after for meeting in self.meetings}).prepare()
        except CycleError as error:
            yield f"`after` goes round in a circle: {' before '.join(error.args[1])}. Remove one of them."

    def _calendar_faults(self) -> Iterator[str]:
        day = range(0)
        if fault := _span_fault(self.hours[0], self.hours[1], day):
            yield f"`hours` {fault}"
        else:
            day = range(minutes_of(self.hours[0]), minutes_of(self.hours[1]))
        for field, calendars in (("busy", self.busy), ("free", self.free)):
            for person, periods in calendars.items():
                where = f"`{field}` of {person}"
                for name in dict.fromkeys(period.day for period in periods if period.day not in self.days):
                    yield f"{where} names `{name}`, which is not in `days`{hint(name, self.days)}."
                yield from (f"{where} {fault}" for p in periods if (fault := _span_fault(p.start, p.end, day)))


def _span_fault(start: str, end: str, day: range) -> str | None:
    try:
        is_backwards = minutes_of(start) >= minutes_of(end)
    except ValueError:
        return f"has `{start[:20]}` to `{end[:20]}`. Write times as HH:MM, like 09:30 or 14:00, or like 2:00 PM."
    if is_backwards:
        return (
            f"has {start} to {end}. The end must come after the start. Write PM for the afternoon, 24:00 for midnight."
        )
    if may_mean_afternoon(start, day):
        return f"starts at {start}, which is at night. Write `{start} PM` for the afternoon, or else `0{start}`."
    return None
