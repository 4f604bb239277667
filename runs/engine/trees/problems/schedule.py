"""Scheduling meetings among people with calendars. A set of start times is an integer's bits, earliest lowest."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter

from runs.engine.trees.problem import IllegalMove, Move, SearchProblem
from runs.engine.trees.problems.schedule_spec import Meeting, Period, ScheduleSpec
from runs.engine.trees.problems.times import clock, minutes_of
from runs.engine.values import JsonObject, counted, dumps

_TIME = r"(?:[01]?[0-9]|2[0-3]):[0-5][0-9]|24:00"


@dataclass(frozen=True, slots=True)
class Diary:
    starts: tuple[int, ...]  # for each meeting, those still possible
    placed: frozenset[int] = frozenset()
    blocked: str | None = None


def _span(start: int, end: int) -> int:
    return (1 << max(end, 0)) - (1 << max(start, 0))


def _first(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


def _listed(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))


class Schedule(SearchProblem[ScheduleSpec, Diary]):
    kind = "schedule"
    arguments = ScheduleSpec
    move_format = "A thought places one meeting, and is written like `NAME: DAY HH:MM` (its start) and nothing else."

    def __init__(self, spec: ScheduleSpec) -> None:
        spec = spec.tidied()
        super().__init__(spec)
        self.meetings = spec.meetings
        self.names = [meeting.name for meeting in spec.meetings]
        self.lengths = [-(-meeting.minutes // spec.step_minutes) for meeting in spec.meetings]
        self.dead_ends: Counter[str] = Counter()

    def faults(self) -> Iterator[str]:
        return self.spec.faults()

    @cached_property
    def _day(self) -> range:
        return range(minutes_of(self.spec.hours[0]), minutes_of(self.spec.hours[1]), self.spec.step_minutes)

    @cached_property
    def _attends(self) -> dict[str, list[int]]:
        people = self.spec.attending()
        return {person: [n for n, m in enumerate(self.meetings) if person in m.people] for person in people}

    @cached_property
    def _sharing_people(self) -> list[set[int]]:
        return [{other for p in m.people for other in self._attends[p]} - {n} for n, m in enumerate(self.meetings)]

    @cached_property
    def _exclusive_groups(self) -> dict[frozenset[int], str]:
        """Sets of meetings of which no two can overlap, each with what to say when they do not fit."""
        groups: dict[frozenset[int], str] = {}
        for person, attended in self._attends.items():
            names = _listed(self.names[n] for n in attended)
            groups.setdefault(frozenset(attended), f"{person} has too little time for all of {names}.")
        for first in range(len(self.meetings)):
            group = {first}
            for n in sorted(self._sharing_people[first], key=lambda each: (-len(self._sharing_people[each]), each)):
                if group <= self._sharing_people[n]:
                    group.add(n)
            names = _listed(self.names[n] for n in sorted(group))
            groups.setdefault(frozenset(group), f"There is too little time for {names}: every two share a person.")
        return groups

    @cached_property
    def _order(self) -> list[tuple[int, int]]:
        """Pairs of (earlier, later), sorted so that one pass each way carries a bound along a chain."""
        after = {n: [self.names.index(name) for name in meeting.after] for n, meeting in enumerate(self.meetings)}
        return [(earlier, later) for later in TopologicalSorter(after).static_order() for earlier in after[later]]

    def _open_starts(self, meeting: Meeting) -> int:
        def covered(periods: list[Period], day: str) -> int:
            bits = 0
            for period in periods:
                bits |= _span(minutes_of(period.start), minutes_of(period.end)) if period.day == day else 0
            return bits

        starts = 0
        for number, day in enumerate(self.spec.days):
            free = _span(self._day.start, self._day.stop)
            for person in meeting.people:
                free &= ~covered(self.spec.busy.get(person, []), day)
                if person in self.spec.free:
                    free &= covered(self.spec.free[person], day)
            for slot, minute in enumerate(self._day, number * len(self._day)):
                if not _span(minute, minute + meeting.minutes) & ~free:
                    starts |= 1 << slot
        return starts

    def _narrow(self, starts: list[int]) -> str | None:
        """Drops the starts that `after` rules out, and says what blocks if too few remain."""
        for n, bits in enumerate(starts):
            if not bits:
                rivals = _listed(self.names[other] for other in sorted(self._sharing_people[n]))
                return f"{self.names[n]} has no time left beside the meetings that share its people ({rivals})."
        for earlier, later in self._order:
            starts[later] &= ~_span(0, _first(starts[earlier]) + self.lengths[earlier])
            if not starts[later]:
                return f"{self.names[later]} has no time left after {self.names[earlier]}."
        for earlier, later in reversed(self._order):
            starts[earlier] &= _span(0, starts[later].bit_length() - self.lengths[earlier])
        # Without this count, one meeting too many is found out only by trying every order.
        usable = list(starts)
        for n, length in enumerate(self.lengths):
            for shift in range(1, length):
                usable[n] |= starts[n] << shift
        for group, complaint in self._exclusive_groups.items():
            room = 0
            for n in group:
                room |= usable[n]
            if room.bit_count() < sum(self.lengths[n] for n in group):
                return complaint
        return None

    def start(self) -> Diary:
        starts = [self._open_starts(meeting) for meeting in self.meetings]
        for meeting, bits in zip(self.meetings, starts, strict=True):
            if not bits:
                return Diary(tuple(starts), blocked=self._never_free(meeting))
        blocked = self._narrow(starts)
        return Diary(tuple(starts), blocked=blocked)

    def _never_free(self, meeting: Meeting) -> str:
        """Say why the meeting fits nowhere, naming only the people whose calendars prevent it."""
        people = list(dict.fromkeys(meeting.people))
        for person in list(people):
            others = [other for other in people if other != person]
            if not self._open_starts(meeting.model_copy(update={"people": others})):
                people = others
        if not people:
            return f"{meeting.name} ({meeting.minutes} minutes) is longer than the working day."
        return f"{meeting.name} needs {meeting.minutes} minutes, and no such time is free for {_listed(people)}."

    def _entry(self, n: int, slot: int) -> JsonObject:
        day, index = divmod(slot, len(self._day))
        start, end = self._day[index], self._day[index] + self.meetings[n].minutes
        return {"name": self.names[n], "day": self.spec.days[day], "start": clock(start), "end": clock(end)}

    def _place(self, state: Diary, n: int, slot: int) -> Move[Diary]:
        starts = list(state.starts)
        starts[n] = 1 << slot
        for other in self._sharing_people[n]:
            starts[other] &= ~_span(slot - self.lengths[other] + 1, slot + self.lengths[n])
        if blocked := self._narrow(starts):
            self.dead_ends[blocked] += 1
        text = "{name}: {day} {start}-{end}".format_map(self._entry(n, slot))
        return Move(text, Diary(tuple(starts), state.placed | {n}, blocked))

    def moves(self, state: Diary) -> Iterator[Move[Diary]]:
        waiting = (n for n in range(len(self.meetings)) if n not in state.placed)
        n = min(waiting, key=lambda each: state.starts[each].bit_count())
        bits = state.starts[n]
        while bits:
            yield self._place(state, n, _first(bits))
            bits &= bits - 1

    def read(self, state: Diary, text: str) -> Move[Diary]:
        found = re.fullmatch(rf"(.+): (.+?),? (?:at )?({_TIME})(?: ?- ?(?:{_TIME}))?\.?", " ".join(text[:400].split()))
        if not found or found[1] not in self.names or found[2] not in self.spec.days:
            example = f"{self.names[0]}: {self.spec.days[0]} {clock(self._day.start)}"
            raise IllegalMove(f"Name one of the meetings, one of the days and a start, like `{example}`.")
        n, minute = self.names.index(found[1]), minutes_of(found[3])
        if n in state.placed:
            raise IllegalMove(f"{found[1]} is already placed.")
        if minute not in self._day:
            raise IllegalMove(f"Meetings start every {self._day.step} minutes, within {'-'.join(self.spec.hours)}.")
        slot = self.spec.days.index(found[2]) * len(self._day) + self._day.index(minute)
        if not state.starts[n] >> slot & 1:
            raise IllegalMove(f"{found[1]} cannot start then: someone is taken, or it breaks `hours` or `after`.")
        return self._place(state, n, slot)

    def headline(self) -> str:
        people = len(self.spec.attending())
        who = f"{people} {'person' if people == 1 else 'people'}"
        return f"{counted(len(self.meetings), 'meeting')} for {who} in {counted(len(self.spec.days), 'day')}"

    def title(self) -> str:
        return f"Find a time for {_listed(self.names)}."

    def statement(self) -> str:
        rules = "Nobody can be in two meetings at once, meet while `busy`, or meet outside their `free` times."
        return f"{self.title()} {rules}\n{dumps(self.spec.model_dump(exclude={'kind'}))}"

    def widths(self) -> list[int]:
        return [len(self.spec.days) * len(self._day)] * len(self.meetings)

    def finished(self, state: Diary) -> bool:
        return len(state.placed) == len(self.meetings)

    def refute(self, state: Diary) -> str | None:
        return state.blocked

    def answer(self, state: Diary) -> list[JsonObject]:
        return [self._entry(n, _first(bits)) for n, bits in enumerate(state.starts)]

    def key(self, state: Diary) -> Hashable:
        return state.placed, state.starts

    def describe(self, state: Diary) -> str:
        return f"{len(state.placed)} of {len(self.meetings)} placed"

    def obstacle(self) -> str:
        commonest = " ".join(reason for reason, _ in self.dead_ends.most_common(3))
        return f"Every arrangement fails, most often like this: {commonest}"
