from typing import Any

from runs.engine.trees.problem import SearchProblem
from runs.engine.trees.problems.game24 import Game24
from runs.engine.trees.problems.schedule import Schedule
from runs.engine.trees.problems.text import Text

_ALL: tuple[type[SearchProblem[Any, Any]], ...] = (
    Text,
    Game24,
    Schedule,
)
PROBLEMS = {problem.kind: problem for problem in _ALL}
