"""The lines of the policy that would unblock a run, with an admin's buttons to add them. `run/allow.html` shows one."""

from dataclasses import dataclass

from django.utils.functional import cached_property  # Python 3.11's own holds one lock for all instances

from runs.access import Rights
from runs.actions.allowing import NO_OVERRIDES
from runs.engine.checks.findings import Finding
from runs.engine.policy.suggestions import AllowList, Suggestion
from runs.engine.toolkit.policy_editing import obstacle_to_editing
from runs.engine.values import shorten
from runs.state.policy_suggestions import PolicySuggestions, Unlisted
from runs.state.run_state import RunState

_MOST_NAMED = 3
_WORDS = {
    AllowList.WRITE: ("change", "file"),
    AllowList.READ: ("read", "file"),
    AllowList.TOOLS: ("use", "tool"),
    AllowList.HOSTS: ("reach", "host"),
}


@dataclass(frozen=True)
class Offer:
    run: int
    summary: str  # what is unlisted, for an offer that stands away from its findings
    line: str  # what the first button adds; empty where an offer for the whole run says it already
    buttons: tuple[tuple[str, str], ...]  # each one's label, and the key of its suggestion
    why_no_buttons: str  # only for an admin


class Offers:
    def __init__(self, state: RunState, rights: Rights) -> None:
        self._state, self._rights, self._suggestions = state, rights, PolicySuggestions(state)

    @cached_property
    def for_run(self) -> list[Offer]:
        """One offer for each list that lacks several things, so that a change to many files is one click."""
        several = (each for each in self._suggestions.for_run.values() if len(each.names) > 1 and each.suggestions)
        return [self._offer(each) for each in several]

    def beside(self, finding: Finding) -> Offer | None:
        unlisted = self._suggestions.for_finding(finding)
        if unlisted is None or not unlisted.suggestions:
            return None
        whole = self._suggestions.for_run[unlisted.to]
        if len(whole.names) == 1 or not whole.suggestions:
            return self._offer(unlisted)
        if not self._may_add:
            return None
        button = _only(unlisted), unlisted.suggestions[-1].key
        return Offer(self._state.run.pk, "", "", (button,), "")

    @cached_property
    def _obstacle(self) -> str | None:
        if self._state.scope.policy.unlisted == "deny":
            return NO_OVERRIDES
        if self._rights.is_own_work:
            return "This run is your own work, so someone else must add it."
        return obstacle_to_editing(self._state.run.project.policy)

    @property
    def _may_add(self) -> bool:
        return self._rights.override and not self._obstacle

    def _offer(self, unlisted: Unlisted) -> Offer:
        (verb, thing), (first, *narrower) = _WORDS[unlisted.to], unlisted.suggestions
        buttons = [(f"Let plans {verb} {_named(first)}", first.key), *((_only(unlisted), s.key) for s in narrower)]
        return Offer(
            run=self._state.run.pk,
            summary=f"This plan would {verb} {thing}s that the policy does not list.",
            line=first.line,
            buttons=tuple(buttons) if self._may_add else (),
            why_no_buttons=(self._obstacle or "") if self._rights.override else "",
        )


def _only(unlisted: Unlisted) -> str:
    thing, count = _WORDS[unlisted.to][1], len(unlisted.names)
    return f"Allow only this {thing}" if count == 1 else f"Allow only these {thing}s"


def _named(suggestion: Suggestion) -> str:
    names = [f"`{shorten(name.replace('`', chr(39)), 40)}`" for name in suggestion.names]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED - 1 :] = [f"{len(names) - _MOST_NAMED + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
