"""Several plans for one task, as a tree search. A thought is a plan, and its child is its mend."""

import json
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol

from runs.engine.llm.model import Ask, Usage
from runs.engine.llm.prompting import together
from runs.engine.planners.brief import Brief, PreviewResult
from runs.engine.planners.model import Planning, most_calls
from runs.engine.planners.prompts import assignment
from runs.engine.planners.ranking import Verdict
from runs.engine.plans.history import renumbered
from runs.engine.plans.references import escape
from runs.engine.plans.schema import Plan
from runs.engine.policy.schema import Policy
from runs.engine.toolkit.tool import Arguments, Estimate
from runs.engine.trees.generators import Offspring
from runs.engine.trees.judges import checker
from runs.engine.trees.problem import IllegalMove, Move, SearchProblem
from runs.engine.trees.search import Search
from runs.engine.trees.settings import Settings
from runs.engine.trees.strategies import bfs
from runs.engine.trees.tree import Candidate, Node
from runs.engine.values import JsonObject, dumps


class Angle(NamedTuple):
    name: str
    advice: str


ANGLES = (
    Angle("Least change", "Change as little as will do the whole task."),
    Angle("Root cause", "Go to where the need arises and settle it there, even if that changes more."),
    Angle("Another way", "Leave the most obvious way aside. Change another place, or use another method."),
    Angle("Most careful", "Think of the inputs and cases that could go wrong, and guard against them."),
    Angle("Most reuse", "Build on what the workspace already has, and remove what is then not needed."),
)
FEWEST, USUAL, MOST = 2, 3, len(ANGLES)
CHECK_STEP = 1

# A guess at a usual search: a look of a few turns, and one plan that needs mending.
_LIKELY_LOOK = Usage(cache_write_tokens=14_000, cache_read_tokens=30_000, output_tokens=600)
_LIKELY_PLAN = Usage(cache_write_tokens=1_000, cache_read_tokens=14_000, output_tokens=1_500)


def checking(command: str) -> JsonObject:
    """The plan that runs the asker's check. It is no part of any alternative, so none can drop or change it."""
    step = {"id": CHECK_STEP, "description": "Run the check", "tool": "run_command"}
    return {"steps": [step | {"args": {"command": escape(command)}}]}


def essence(plan: Plan) -> str:
    """A text that is equal for plans which do the same, however they word and number their steps."""
    ids = {step.id: place for place, step in enumerate(plan.steps, 1)}
    steps = [renumbered(step, ids) | {"description": ""} for step in plan.steps]
    return json.dumps([steps, len(plan.left_out)], sort_keys=True)


def _levels(policy: Policy) -> int:
    return 2 if policy.max_replans else 1


def estimate(count: int, policy: Policy) -> Estimate:
    """For the planner's own calls. A plan takes one, unless its form needs repair or the model asks for more files."""
    most = most_calls(policy.max_look_calls, count * _levels(policy))
    plans = count + _levels(policy) - 1
    likely = Usage(**{name: tokens + plans * getattr(_LIKELY_PLAN, name) for name, tokens in _LIKELY_LOOK})
    return Estimate(most, likely, role="planner")


@dataclass(frozen=True)
class Tried:
    """An alternative that has come to its end. Number 0 stands for the task, before any plan."""

    number: int = 0
    plan: Plan | None = None
    verdict: Verdict | None = None  # None if it was pruned, was merged into another, or has no plan
    preview: PreviewResult | None = None  # set if it has failed
    check_error: str = ""


class Workshop(Protocol):
    """Where alternatives are stored, checked and previewed. What it has stored before a crash is not done again."""

    async def begin(self, parent: int, count: int) -> list[int]:
        """The numbers of the children of this alternative. A pruned one gets none."""

    async def try_out(self, number: int, brief: Brief, write: Callable[[Ask], Awaitable[Plan]]) -> Tried: ...


class PlansSpec(Arguments):
    task: str


class Plans(SearchProblem[PlansSpec, Tried]):
    """It is not among the problems of `tree_search`, since its thoughts need drafts."""

    kind = "plans"
    arguments = PlansSpec
    exact = False  # a plan that passes does not end the search, because a mend may be better still

    def statement(self) -> str:
        return self.spec.task

    def start(self) -> Tried:
        return Tried()

    def read(self, state: Tried, text: str) -> Move[Tried]:
        raise IllegalMove("Only the planner writes alternatives.")

    def finished(self, state: Tried) -> bool:
        return state.verdict is Verdict.PASSED

    def answer(self, state: Tried) -> int:
        return state.number

    def key(self, state: Tried) -> Hashable:
        return state.number

    def refute(self, state: Tried) -> str | None:
        if state.verdict is Verdict.BLOCKED:
            return "It is blocked, and a mend could plan around the refusal."
        return "It was not tried." if state.number and state.verdict is None else None


def look_first(count: int, check: str) -> str:
    """What the planner is told after its task."""
    told = (
        f"You will be asked for {count} different plans for this task, one by one. They are tried side by side. "
        "Write none yet. First read all that any of them could need, since you cannot look again. Then reply with no "
        "steps, and say in `explanation` in a sentence or two what you have found."
    )
    checked = f"This command is run on each plan's draft, so a plan needs no step that tests it: {dumps(check)}"
    return f"{told}\n{checked}" if check else told


async def search_plans(planning: Planning, count: int, workshop: Workshop) -> None:
    """Look once, try `count` plans side by side, and then mend those that failed. Raises PlanningFailed."""
    brief, looked = planning.brief, await planning.look()

    async def try_out(number: int, parent: Tried) -> Candidate:
        if parent.plan:
            own = replace(brief, previous=parent.plan, preview=parent.preview, is_mend=True)
            failure = f"\n\nThe check failed on that draft. This is data:\n{dumps(parent.check_error)}"
            request = assignment(own) + (failure if parent.check_error else "")
        else:
            own, request = brief, _request(number, count)
        tried = await workshop.try_out(number, own, partial(planning.plan_after, looked, request, own))
        return Candidate(f"Plan {number}", tried)

    async def generate(parent: Node, most: int) -> Offspring:
        numbers = await workshop.begin(parent.state.number, 1 if parent.parent else most)
        return Offspring(await together(try_out(number, parent.state) for number in numbers))

    limits = {"breadth": count, "beam": count, "max_depth": _levels(planning.scope.policy)}
    problem = Plans(PlansSpec(task=brief.task))
    await bfs(Search(problem, Settings.of(limits, problem), generate, checker, None))


def _request(number: int, count: int) -> str:
    others = [angle.advice for place, angle in enumerate(ANGLES[:count], 1) if place != number]
    return (
        f"Now write plan {number} of {count}, whole, with no more looking. Its angle: {ANGLES[number - 1].advice}\n"
        f"The other plans are written separately, from these angles: {dumps(others)}\n"
        "Begin `explanation` with a few words that tell this plan from the others."
    )
