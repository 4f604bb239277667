"""Trying a pattern on the calls that a project's agents have made."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cache

from runs import projects
from runs.engine.checks.outside import CheckedCall
from runs.engine.grants.patterns import CallPattern
from runs.engine.values import JsonObject
from runs.models import Basis, CallState, Event, EventKind, OutsideCall, Project
from runs.state.events import entries
from runs.state.grants import why_no_grant_now

LATEST, LATEST_REFUSED = 200, 100


class Fate(StrEnum):
    """What became of a call, in the order in which a giver should learn of them."""

    REFUSED = "refused"  # by a person
    EDITED = "edited"
    WAITING = "waiting"
    ALLOWED = "allowed"
    DENIED = "denied"  # by the policy of that day, because its run ended, or because its agent withdrew it


@dataclass(frozen=True)
class TriedCall:
    call: OutsideCall
    args: JsonObject  # as the agent sent them
    why_not: str | None

    @property
    def fate(self) -> Fate:
        call = self.call
        if call.state == CallState.DENIED and call.basis == Basis.PERSON:
            return Fate.REFUSED
        if call.hash != call.first_hash:
            return Fate.EDITED
        return Fate.WAITING if call.is_pending else Fate.DENIED if call.state == CallState.DENIED else Fate.ALLOWED

    @property
    def is_unwanted(self) -> bool:
        """Whether people did not let it through as it was."""
        return self.fate in (Fate.REFUSED, Fate.EDITED)


@dataclass(frozen=True)
class Trial:
    """How a pattern does, under today's policy, on the latest calls of its tool and the latest that were refused."""

    pattern: CallPattern
    warnings: list[str]
    covered: list[TriedCall]
    others: list[TriedCall]

    @classmethod
    def of(cls, pattern: CallPattern, project: Project) -> "Trial":
        scope_of = cache(lambda run: projects.outside_scope(run).with_paths_cached())
        calls = OutsideCall.objects.filter(tool=pattern.tool, run__project=project)
        calls, tried = calls.select_related("asked", "run__project").order_by("-pk"), []
        refused = calls.filter(state=CallState.DENIED, basis=Basis.PERSON)
        for call in sorted({*calls[:LATEST], *refused[:LATEST_REFUSED]}, key=lambda call: -call.pk):
            checked = CheckedCall.of(call.tool, _as_sent(call), scope_of(call.run))
            if checked.hash == call.first_hash:  # otherwise its arguments were masked, or have been removed
                tried.append(TriedCall(call, checked.args, why_not_covered(pattern, call, checked)))
        covered = sorted((each for each in tried if not each.why_not), key=lambda each: list(Fate).index(each.fate))
        warnings = pattern.warnings(projects.outside_scope(project))
        return cls(pattern, warnings, covered, [each for each in tried if each.why_not])

    @property
    def count(self) -> int:
        return len(self.covered) + len(self.others)

    @property
    def unwanted(self) -> list[TriedCall]:
        return [each for each in self.covered if each.is_unwanted]


def _as_sent(call: OutsideCall) -> JsonObject:
    if call.revision == 1:
        return call.args
    came_up = Event.objects.filter(chain__run=call.run_id, kind__in=(EventKind.PLAN_DEPARTED, EventKind.OUTSIDE_HELD))
    first = entries(came_up.filter(body__contains=f'"call":{call.number},').order_by("seq")[:1], only=["asked"])
    args: JsonObject = first[0].data["asked"]["args"] if first else call.args
    return args


def why_not_covered(pattern: CallPattern, call: OutsideCall, checked: CheckedCall) -> str | None:
    return pattern.why_not(checked) or (why_no_grant_now(call) if call.is_pending else None)
