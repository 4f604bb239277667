"""The lines of the policy file that would allow what a run's findings say is on no list."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from django.utils.functional import cached_property  # Python 3.11's own holds one lock for all instances

from runs.engine.checks.findings import Code, Finding
from runs.engine.checks.planned import PlannedCall
from runs.engine.policy.schema import matching
from runs.engine.policy.suggestions import AllowList, Suggestion, exact_suggestion, folder_suggestion
from runs.engine.toolkit.paths import Access
from runs.state.run_state import RunState

_CODES = (Code.TOOL_NOT_ALLOWED, Code.HOST_DENIED, Code.PATH_DENIED)
_LISTS = {Access.READ: AllowList.READ, Access.WRITE: AllowList.WRITE}
_MOST_EXACT = 50  # a longer list of single files would make the policy unreadable


@dataclass(frozen=True)
class Unlisted:
    """What one list of the policy lacks, and the ways to add it, the widest first."""

    to: AllowList
    names: frozenset[str]
    suggestions: tuple[Suggestion, ...]


class PolicySuggestions:
    """Only a run under review has any. Nothing is suggested for what a deny list names."""

    def __init__(self, state: RunState) -> None:
        self._state, self._policy = state, state.scope.policy

    @cached_property
    def _names(self) -> dict[Finding, tuple[AllowList, list[str]]]:
        state = self._state
        if not state.in_review or state.workspace_notice:
            return {}
        found = (each for each in state.report.all if each.code in _CODES and each not in state.overridden)
        calls = state.planned | (state.preview.results.calls if state.preview else {})
        return {
            each: names
            for each in found
            if each.step in calls and (names := next(_unlisted_in(each, calls[each.step]), None))
        }

    @cached_property
    def for_run(self) -> dict[AllowList, Unlisted]:
        names = defaultdict(set)
        for to, some in self._names.values():
            names[to].update(some)
        return {to: self._unlisted(to, frozenset(names[to])) for to in AllowList if to in names}

    def for_finding(self, finding: Finding) -> Unlisted | None:
        """Where the run lacks more than this, the folders are in `for_run` alone."""
        if finding not in self._names:
            return None
        to, names = self._names[finding]
        if self.for_run[to].names == set(names):
            return self.for_run[to]
        exact = exact_suggestion(to, names, self._policy)
        return Unlisted(to, frozenset(names), (exact,) if exact else ())

    def find(self, key: str) -> Suggestion | None:
        offered = (*self.for_run.values(), *filter(None, map(self.for_finding, self._names)))
        return next((each for unlisted in offered for each in unlisted.suggestions if each.key == key), None)

    def _unlisted(self, to: AllowList, names: frozenset[str]) -> Unlisted:
        wide = folder_suggestion(to, names, self._policy)
        exact = exact_suggestion(to, names, self._policy) if len(names) <= _MOST_EXACT else None
        return Unlisted(to, names, tuple(filter(None, (wide, exact))))


def _unlisted_in(finding: Finding, call: PlannedCall) -> Iterator[tuple[AllowList, list[str]]]:
    tools = call.scope.policy.tools
    if finding.code is Code.TOOL_NOT_ALLOWED:
        names = [call.tool.name] if finding.field == "tool" else [tool.name for tool in call.nested]
        if unlisted := [name for name in names if not matching([*tools.allow, *tools.deny], name)]:
            yield AllowList.TOOLS, unlisted
    elif finding.field.startswith("changes."):
        verdict = call.scope.workspace.rules.judge_resolved(finding.field.removeprefix("changes."), Access.WRITE, None)
        if (verdict.refusal, verdict.message) == ("unlisted", finding.message):
            yield AllowList.WRITE, [verdict.path]
    else:
        for each in call.destinations:
            if (each.refusal, each.message) == ("unlisted", finding.message):
                yield AllowList.HOSTS, [each.host]
        for touch, verdict in call.paths:
            if (verdict.refusal, verdict.message) == ("unlisted", finding.message):
                yield _LISTS[touch.access], [verdict.path]
