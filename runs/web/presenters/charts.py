"""The overview as shapes to draw. They are placed by percentages, so a chart fits any width without scaling text."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from runs.engine.values import JsonObject
from runs.models import Origin, RunOutcome, RunStatus
from runs.state.usage import dollars
from runs.web.presenters.overview import Overview, Span

_MINUTE, _HOUR, _DAY = 60, 3_600, 86_400
_WAITS = {
    "Under a minute": _MINUTE,
    "1 to 10 minutes": 10 * _MINUTE,
    "10 to 60 minutes": _HOUR,
    "1 to 8 hours": 8 * _HOUR,
    "8 to 24 hours": _DAY,
    "A day or more": math.inf,
}
_MOST_LABELS = 4


@dataclass(frozen=True)
class Series:
    label: str
    tone: str
    value: Callable[[Span], float]


def _runs(label: str, tone: str, *statuses: RunStatus) -> Series:
    return Series(label, tone, lambda span: sum(span.runs[status] for status in statuses))


def _with_outcome(outcome: RunOutcome, tone: str) -> Series:
    return Series(str(outcome.label), tone, lambda span: span.outcomes[outcome])


_APPROVED = _runs("Approved to run elsewhere", "green pale", RunStatus.APPROVED)
_OTHERS = (
    _runs("Rejected", "grey", RunStatus.REJECTED),
    _runs("Cancelled or expired", "grey pale", RunStatus.CANCELLED, RunStatus.EXPIRED),
    _runs("Not ended", "accent", RunStatus.PLANNING, RunStatus.REVIEW, RunStatus.RUNNING, RunStatus.WAITING),
)
STATUSES = (
    _runs("Succeeded", "green", RunStatus.SUCCEEDED),
    _APPROVED,
    _runs("Failed", "red", RunStatus.FAILED),
    *_OTHERS,
)
OUTCOMES = (
    _with_outcome(RunOutcome.DONE, "green"),
    _with_outcome(RunOutcome.PARTLY_DONE, "amber"),
    _with_outcome(RunOutcome.DECLINED, "accent pale"),
)
# Each run is in exactly one of these. A declined run has the status of a failed one.
_ENDINGS = (
    *OUTCOMES,
    _APPROVED,
    Series("Failed", "red", lambda span: span.runs[RunStatus.FAILED] - span.outcomes[RunOutcome.DECLINED]),
    *_OTHERS,
)
REPLANS = (
    Series("After a failure", "accent", lambda span: span.replans[Origin.REPLAN]),
    Series("Gone stale", "accent pale", lambda span: span.replans[Origin.DRIFT]),
)
DEPARTURES = Series("Outside agents' departures", "amber", lambda span: span.departures)
_SPEND = (Series("Model calls", "accent", lambda span: span.cost_usd),)


def charts(overview: Overview) -> JsonObject:
    spans, limits = overview.spans, list(_WAITS.values())
    waits = Counter(bisect_right(limits, seconds) for seconds in overview.waits)
    return {
        "outcomes": _columns(spans, _ENDINGS, _whole, least=2),
        "partly_done": overview.partly_done,
        "replans": _columns(spans, (*REPLANS, DEPARTURES), _whole, least=2),
        "spend": _columns(spans, _SPEND, dollars, least=0.001),
        "unpriced": sum(span.unpriced for span in spans),
        "waits": _bars([(label, waits[index]) for index, label in enumerate(_WAITS)] if waits else []),
        "median": _roughly(overview.wait_at(0.5)),
        "slow": _roughly(overview.wait_at(0.9)),
        "rules": _bars(overview.rules),
    }


def _whole(number: float) -> str:
    return f"{number:,.0f}"


def _roughly(seconds: float | None) -> str:
    if seconds is None:
        return ""
    units = ((_DAY, "days"), (_HOUR, "h"), (_MINUTE, "min"))
    size, unit = next((each for each in units if seconds >= 2 * each[0]), (1, "s"))
    return f"{math.ceil(seconds / size)} {unit}"


def _share(part: float, whole: float) -> str:
    return f"{100 * part / whole:.2f}%"


def _bars(counts: list[tuple[str, int]]) -> list[JsonObject]:
    most = max((count for _, count in counts), default=1)
    return [{"label": label, "count": count, "width": _share(count, most)} for label, count in counts]


def _ceiling(most: float) -> float:
    """The next round number whose half is round too."""
    power = 10.0 ** math.floor(math.log10(most))
    return next(step * power for step in (1, 2, 4, 6, 8, 10) if step * power >= most)


def _name(span: Span) -> str:
    last = f"{span.last.day} {span.last:%b %Y}"
    return last if span.first == span.last else f"{span.first.day} {span.first:%b} to {last}"


def _columns(spans: list[Span], series: tuple[Series, ...], show: Callable[[float], str], least: float) -> JsonObject:
    totals = {each: sum(map(each.value, spans)) for each in series}
    drawn = [each for each in series if totals[each]]
    rows = [(span, [each.value(span) for each in drawn]) for span in spans]
    top = _ceiling(max(least, *(sum(values) for _, values in rows)))
    slots, every = max(len(spans), 7), math.ceil(len(spans) / _MOST_LABELS)
    blocks = [
        {
            "x": _share(index + 0.12, slots),
            "y": _share(top - sum(values[: level + 1]), top),
            "height": _share(value, top),
            "tone": each.tone,
            "title": f"{_name(span)}. {each.label}: {show(value)}",
        }
        for index, (span, values) in enumerate(rows)
        for level, (each, value) in enumerate(zip(drawn, values, strict=True))
        if value
    ]
    return {
        "total": show(sum(totals.values())),
        "legend": [(each.label, each.tone, show(totals[each])) for each in drawn],
        "width": _share(0.76, slots),
        "blocks": blocks,
        "levels": [(_share(top - level, top), show(level)) for level in (0, top / 2, top)],
        "days": [(_share(index + 0.5, slots), spans[index].first) for index in range(0, len(spans), max(every, 2))],
        "day_format": "j M" if (spans[-1].last - spans[0].first).days < 366 else "M Y",
        "rows": [(_name(span), [show(value) for value in values]) for span, values in rows if any(values)],
    }
