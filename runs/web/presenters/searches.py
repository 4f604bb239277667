"""A tree search on its step's card."""

from collections.abc import Mapping
from dataclasses import dataclass

from runs.engine.checks.planned import PlannedCall
from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.thoughts import Thought
from runs.engine.trees.problems import stated_problem
from runs.engine.values import Json, as_text, counted, shorten
from runs.state.run_state import RunState
from runs.state.searches import RecordedSearch
from runs.state.usage import Forecast
from runs.web.presenters.schedules import is_schedule

_SETTINGS = {"strategy": "{}", "breadth": "breadth {}", "beam": "beam {}", "max_depth": "depth {}"}


@dataclass(frozen=True)
class SearchTree:
    thoughts: list[Thought]
    summary: str
    is_held: bool
    holds_each_level: bool
    can_hold: bool


def search_tree(state: RunState, call: PlannedCall, *, may_steer: bool) -> SearchTree:
    number = call.step.id
    search = state.searches.get(number, RecordedSearch())
    is_live = not state.run.has_ended and state.step(number).status in (StepStatus.PENDING, StepStatus.RUNNING)
    # A step that was edited while its run was paused will search anew.
    is_edited = call.known.get("problem") not in (None, search.args.get("problem"))
    is_outdated = is_edited and state.step(number).status is StepStatus.PENDING
    thoughts = [] if is_outdated else search.as_shown()
    summary = _summary(thoughts, state.spend_of(number).calls, Forecast.of(call)) if thoughts else ""
    return SearchTree(thoughts, summary, is_live and search.is_held, search.holds_each_level, is_live and may_steer)


def _summary(thoughts: list[Thought], calls: int, forecast: Forecast | None) -> str:
    parts = [counted(len(thoughts), "thought"), f"depth {max(thought.depth for thought in thoughts)}"]
    if calls and forecast and calls <= forecast.calls:
        parts.append(f"{calls:,} of at most {counted(forecast.calls, 'model call')}")
    elif calls and forecast:
        parts.append(f"{counted(calls, 'model call')}, {calls - forecast.calls:,} more than planned")
    return " · ".join(parts)


def search_gist(args: Mapping[str, Json]) -> str:
    """The problem and the main settings, in a line."""
    problem = stated_problem(args)
    settings = (words.format(as_text(args[name])) for name, words in _SETTINGS.items() if name in args)
    return " · ".join([*([shorten(problem.headline(), 70)] if problem else []), *settings])


def problem_in_words(written: Json) -> Json:
    """The problem's statement, if that says all of it. A schedule is shown as tables."""
    problem = None if is_schedule(written) else stated_problem({"problem": written})
    return problem.statement() if problem else written
