"""An outside agent's calls as a list: one line for each, a page at a time."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Count, Q
from django.utils.text import get_text_list

from runs.engine.plans.documents import blocks_of
from runs.engine.toolkit.tool import Tool
from runs.engine.values import Json, JsonObject, as_text, shorten
from runs.models import Basis, CallState, OutsideCall, Run, RunStatus
from runs.models.outside import LET_THROUGH, PENDING
from runs.state.plan_documents import text_of
from runs.state.run_state import RunState, value_of
from runs.web.presenters.arguments import gist_of

ON_A_PAGE = 50
IN_A_GROUP = 10  # a new call changes only its own group of lines, and only that is sent to the page
_LONGEST_GIST, _LONGEST_REMARK = 160, 300
_TONES = {
    **dict.fromkeys((CallState.TO_CONFIRM, CallState.DEPARTED, CallState.UNKNOWN), "amber"),
    **dict.fromkeys((CallState.HELD, CallState.DENIED), "grey"),
    CallState.ALLOWED: "accent",
    CallState.SUCCEEDED: "green",
    CallState.FAILED: "red",
}
_IS_PLAN = ~Q(plan_argument="")
# The filters of the list, by their names in a URL. A plan that was sent back is no refused call, nor is one withdrawn.
_SHOWN = {
    "waiting": Q(state__in=PENDING),
    "failed": Q(state=CallState.FAILED),
    "refused": Q(state=CallState.DENIED) & ~Q(basis=Basis.AGENT) & ~(_IS_PLAN & Q(basis=Basis.PERSON)),
    "unreported": Q(state=CallState.UNKNOWN),
}
_TROUBLES = {"failed": "red", "refused": "grey", "unreported": "amber"}


@dataclass(frozen=True)
class CallCounts:
    by_state: Counter[str]
    allowed_by: Counter[str]
    by_filter: dict[str, int]
    plans_to_review: int

    @classmethod
    def of(cls, run: Run) -> "CallCounts":
        by_state: Counter[str] = Counter()
        allowed_by: Counter[str] = Counter()
        counts = {name: Count("pk", filter=condition) for name, condition in _SHOWN.items()}
        counts |= {"count": Count("pk"), "plans": Count("pk", filter=_IS_PLAN & Q(state=CallState.DEPARTED))}
        rows: list[Mapping[str, Any]] = list(run.outside_calls.values("state", "basis").annotate(**counts))
        for row in rows:
            by_state[row["state"]] += row["count"]
            allowed_by[row["basis"]] += row["count"] * (row["state"] in LET_THROUGH)
        by_filter = {name: sum(row[name] for row in rows) for name in _SHOWN}
        return cls(by_state, allowed_by, by_filter, sum(row["plans"] for row in rows))

    @property
    def total(self) -> int:
        return self.by_state.total()

    @property
    def to_decide(self) -> int:
        return self.by_state[CallState.DEPARTED] - self.plans_to_review

    @property
    def troubles(self) -> list[tuple[str, int, str]]:
        """What stands beside the run's status: a filter's name, its count and its tone."""
        return [(name, count, tone) for name, tone in _TROUBLES.items() if (count := self.by_filter[name])]

    @property
    def bases(self) -> list[tuple[str, int]]:
        return [(words, self.allowed_by[basis]) for basis, words in _BASES.items() if self.allowed_by[basis]]


_BASES = {
    Basis.PLAN: "the plan",
    Basis.POLICY: "the policy",
    Basis.GRANT: "a grant",
    Basis.PERSON: "a person",
    Basis.AGENT: "the agent",
}


@dataclass(frozen=True)
class CallLine:
    number: int
    tool: str
    gist: str
    state: str
    label: str
    tone: str
    decided: str  # what allowed or refused it
    remark: str  # its error, or why it was refused or is held
    seconds: float | None
    asked_at: datetime
    is_pending: bool
    revision: int

    @classmethod
    def of(cls, call: OutsideCall, run: Run, tool: Tool | None) -> "CallLine":
        state = CallState(call.state)
        took = call.ended_at - call.decided_at if call.ended_at and call.decided_at else None
        return cls(
            number=call.number,
            tool=call.tool,
            gist=_gist(call, run, tool),
            state=state.value,
            label=_label(call),
            tone=_TONES[state],
            decided=who_decided(call),
            remark=shorten(_remark(call, run), _LONGEST_REMARK),
            seconds=took.total_seconds() if took else None,
            asked_at=call.asked_at,
            is_pending=call.is_pending,
            revision=call.revision,
        )


def _gist(call: OutsideCall, run: Run, tool: Tool | None) -> str:
    if call.plan_argument:
        return shorten(next((block.words for block in blocks_of(text_of(call))), ""), _LONGEST_GIST)
    aside = tool.incidental_arguments if tool else ()
    shown = {name: value for name, value in call.args.items() if name not in aside}
    if tool and tool.edits_files:  # its line opens to the diff
        shown = {name: value for name, value in shown.items() if _is_in(run, value)} or shown
    inside = {name: value.removeprefix(f"{run.workspace}/") for name, value in shown.items() if _is_in(run, value)}
    return gist_of(shown | inside, _LONGEST_GIST)


def _is_in(run: Run, value: Json) -> bool:
    """Whether it is a path in the agent's own folder."""
    return run.has_own_folder and isinstance(value, str) and value.startswith(f"{run.workspace}/")


def who_decided(call: OutsideCall) -> str:
    """To follow "allowed by" or "refused by". Empty while the call is pending."""
    if call.basis == Basis.PLAN and call.step is not None:
        return f"step {call.step} of the plan"
    if call.grant_id:
        return f"grant {call.grant_id}"
    return get_text_list(call.decided_by, "and") or (_BASES[Basis(call.basis)] if call.basis else "")


def _label(call: OutsideCall) -> str:
    if call.plan_argument and call.state == CallState.DEPARTED:
        return "Needs review"
    if call.plan_argument and call.state == CallState.DENIED and call.basis == Basis.PERSON:
        return "Sent back"
    if call.plan_argument and call.state in (CallState.ALLOWED, CallState.SUCCEEDED):
        return "Approved"
    if call.basis == Basis.AGENT:
        return "Withdrawn"
    return "Held" if call.state == CallState.HELD else str(CallState(call.state).label)


def why_held(run: Run) -> str:
    """To follow "held" or "goes on"."""
    if run.is_paused:
        return "until the run is resumed"
    return "until the plan is approved" if run.status in (RunStatus.REVIEW, RunStatus.PLANNING) else "for a moment"


def _remark(call: OutsideCall, run: Run) -> str:
    if call.state == CallState.HELD:
        return f"It has a side effect, so it is held {why_held(run)}."
    text = as_text(value_of(call.error) or "") if call.state == CallState.FAILED else why_refused(call)
    return " · ".join(filter(str.strip, text.splitlines()))


def why_refused(call: OutsideCall) -> str:
    """Empty if it was not, or if a person gave no reason: the page says who it was anyway."""
    text = as_text(value_of(call.message) or "") if call.state == CallState.DENIED else ""
    text = text.partition("\n\n")[0] if call.plan_argument else text  # the comments on a plan stand in its text
    return "" if call.decided_by and ": " not in text else text


def call_list(
    state: RunState, counts: CallCounts, show: str, page: int | None, chosen: int | None
) -> tuple[JsonObject, list[list[CallLine]]]:
    """The list's frame, and its lines in groups. With no page, it follows the newest calls or shows the chosen one."""
    run, show = state.run, show if show in _SHOWN else ""
    calls = run.outside_calls.filter(_SHOWN[show]) if show else run.outside_calls.all()
    total = counts.by_filter[show] if show else counts.total
    newest = max(total - ON_A_PAGE, 0) // IN_A_GROUP * IN_A_GROUP
    if chosen and not (show or page) and chosen <= newest:
        page = (chosen - 1) // ON_A_PAGE + 1
    start = (page - 1) * ON_A_PAGE if page and (page - 1) * ON_A_PAGE < newest else newest
    end = total if start == newest else start + ON_A_PAGE
    ids = list(calls.order_by("number").values_list("pk", flat=True)[start:end])
    rows = run.outside_calls.filter(pk__in=ids).select_related("asked", "error", "message").order_by("number")
    lines = [CallLine.of(call, run, state.scope.catalog.get(call.tool)) for call in rows]
    frame = {
        "has_ended": run.has_ended,
        "show": show,
        "earlier": start,
        "earlier_page": -(-start // ON_A_PAGE),
        "later": total - end,
        "later_page": end // ON_A_PAGE + 1,
    }
    return frame, [lines[first : first + IN_A_GROUP] for first in range(0, len(lines), IN_A_GROUP)]
