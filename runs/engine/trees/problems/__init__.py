from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from runs.engine.trees.problem import SearchProblem
from runs.engine.trees.problems.game24 import Game24
from runs.engine.trees.problems.schedule import Schedule
from runs.engine.trees.problems.text import Text
from runs.engine.values import Json

_ALL: tuple[type[SearchProblem[Any, Any]], ...] = (
    Text,
    Game24,
    Schedule,
)
PROBLEMS = {problem.kind: problem for problem in _ALL}


def kind_of(args: Mapping[str, Json]) -> type[SearchProblem[Any, Any]] | None:
    problem = args.get("problem")
    return PROBLEMS.get(str(problem.get("kind"))) if isinstance(problem, dict) else None


def stated_problem(args: Mapping[str, Json]) -> SearchProblem[Any, Any] | None:
    """The problem in a search's arguments, if it fits its schema. It may still have faults."""
    if (kind := kind_of(args)) is None:
        return None
    try:
        return kind(kind.arguments.model_validate(args["problem"]))
    except ValidationError:
        return None
