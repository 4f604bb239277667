"""How a search is to run, with the defaults that suit its problem."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from runs.engine.trees.problem import SearchProblem
from runs.engine.values import Json

Strategy = Literal["bfs", "dfs"]
Generate = Literal["propose", "sample", "enumerate"]
Evaluate = Literal["value", "vote", "checker"]

UNLIMITED = 10**9
VOTES = 3


@dataclass(frozen=True)
class Settings:
    strategy: Strategy
    generate: Generate
    evaluate: Evaluate
    breadth: int
    beam: int
    max_depth: int
    max_thoughts: int
    threshold: float
    rubric: tuple[str, ...]
    tools: tuple[str, ...]

    @property
    def uses_model(self) -> bool:
        return self.generate != "enumerate" or self.evaluate != "checker"

    @classmethod
    def of(cls, args: Mapping[str, Json], problem: SearchProblem[Any, Any]) -> "Settings":
        generate, evaluate = methods(args, exact=problem.exact)
        free = (generate, evaluate) == ("enumerate", "checker")
        strategy = args.get("strategy", "dfs" if free and "beam" not in args else "bfs")
        return cls(
            strategy=strategy,
            generate=generate,
            evaluate=evaluate,
            breadth=int(args.get("breadth", UNLIMITED if generate == "enumerate" else 3)),
            beam=int(args.get("beam", UNLIMITED if free else 2)),
            max_depth=int(args.get("max_depth", len(problem.widths()) or 3)),
            max_thoughts=int(args.get("max_thoughts", 200_000 if free else 1_000 if strategy == "bfs" else 60)),
            threshold=args.get("threshold", 0.2 if strategy == "dfs" else 0),
            rubric=tuple(args.get("rubric", ())),
            tools=tuple(args.get("tools", ())),
        )


def methods(args: Mapping[str, Json], *, exact: bool) -> tuple[Generate, Evaluate]:
    """How thoughts are made, and how they are judged."""
    generate = args.get("generate", "enumerate" if exact else "propose")
    checked = exact and generate == "enumerate" and not args.get("rubric")
    return generate, args.get("evaluate", "checker" if checked else "value")
