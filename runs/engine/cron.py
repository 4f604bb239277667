"""The times that a cron line means in a named time zone."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from runs.engine.schemas import hint
from runs.engine.values import shorten

_SHORT_FORMS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
_LONGEST_LINE = 200
_FORM = "A cron line has five fields: minute, hour, day, month and weekday. `0 9 * * MON` is every Monday at 09:00."


class BadTimes(ValueError):
    pass


@cache
def zone_names() -> list[str]:
    return sorted(available_timezones() - {"localtime"})


@dataclass(frozen=True)
class Times:
    cron: str
    zone: str

    @classmethod
    def read(cls, cron: str, zone: str, now: datetime) -> "Times":
        """From what a person has typed. Raises BadTimes."""
        line = " ".join(cron.split())
        line = _SHORT_FORMS.get(line.lower(), line)
        # cronsim also takes a sixth field, for seconds, but other programs take that for the year.
        if len(line.split()) != 5 or len(line) > _LONGEST_LINE or not (line.isascii() and line.isprintable()):
            raise BadTimes(f"`{shorten(line) or ' '}` cannot be read. {_FORM}")
        spelt = "_".join(zone.lower().split())
        if (name := next((each for each in zone_names() if each.lower() == spelt), None)) is None:
            raise BadTimes(
                f"There is no time zone `{shorten(zone) or ' '}`{hint(zone, zone_names())}. "
                "Give a name such as `Europe/Berlin` or `UTC`."
            )
        times = cls(line, name)
        try:
            if next(times.after(now), None) is None:
                raise BadTimes(f"`{line}` never comes. {_FORM}")
        except CronSimError as error:
            raise BadTimes(f"`{line}` cannot be read: {str(error).lower()}. {_FORM}") from None
        return times

    def after(self, moment: datetime) -> Iterator[datetime]:
        """Each later time, in UTC. Where the clocks change, a fixed time of day comes once, as in Debian's cron."""
        for local in CronSim(self.cron, self.local(moment)):
            # In the hour that comes twice, cronsim can give a time of its first round, which has passed.
            if (later := local.astimezone(UTC)) > moment:
                yield (moment := later)

    def local(self, moment: datetime) -> datetime:
        return moment.astimezone(ZoneInfo(self.zone))

    @property
    def in_words(self) -> str:
        return CronSim(self.cron, datetime.min).explain()
