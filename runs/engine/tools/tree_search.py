import asyncio
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any

from pydantic import Field, ValidationError

from runs.engine.llm.model import Ask
from runs.engine.policy.schema import Policy
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.tool import TEXT, Arguments, BuiltIn, Estimate, ToolContext, schema_of
from runs.engine.tools.material import as_json, step_material
from runs.engine.trees import cost
from runs.engine.trees.generators import Enumerate, Generator, Write
from runs.engine.trees.judges import judge_for
from runs.engine.trees.problem import SearchProblem
from runs.engine.trees.problems import PROBLEMS, kind_of
from runs.engine.trees.problems.text import Text, TextSpec
from runs.engine.trees.prompting import MATERIAL_CHARACTERS, ThoughtPrompter
from runs.engine.trees.search import Result, Search
from runs.engine.trees.settings import Evaluate, Generate, Settings, Strategy, methods
from runs.engine.trees.strategies import STRATEGIES
from runs.engine.values import Json, JsonObject, place

_NO_MODEL = "This search needs a model, and there is none. Set ANTHROPIC_API_KEY."


class Example(Arguments):
    text: str = Field(min_length=1, max_length=4_000)
    good: bool


class TreeSearchArguments(Arguments):
    problem: JsonObject = Field(description="What to solve. game24 and schedule need no model and no other argument.")
    strategy: Strategy | None = Field(None, description="By default bfs with a model, and dfs without.")
    generate: Generate | None = Field(
        None, description="One call for all of a thought's children, one call for each, or the problem's own moves."
    )
    evaluate: Evaluate | None = Field(
        None, description="A model's verdict on each thought, three votes among them, or the problem's exact checker."
    )
    breadth: int | None = Field(None, ge=1, le=20, description="Children of each thought: 3, or all when enumerated.")
    beam: int | None = Field(None, ge=1, le=100, description="Thoughts that bfs keeps at each level: 2 with a model.")
    max_depth: int | None = Field(None, ge=1, le=50, description="The longest line of thoughts: 3 for text.")
    max_thoughts: int | None = Field(None, ge=1, le=500_000, description="The most thoughts in all.")
    threshold: float | None = Field(
        None, ge=0, le=1, description="Lower scores are cut. sure is 1, likely 0.7, unlikely 0.3, impossible 0."
    )
    rubric: list[Annotated[str, Field(min_length=1, max_length=500)]] | None = Field(
        None, max_length=20, description="A checklist for the judge."
    )
    examples: list[Example] | None = Field(
        None, max_length=20, description="Known good and bad first thoughts or answers, to test the judge."
    )
    tools: list[str] | None = Field(None, max_length=20, description="Read-only tools that a thought may use.")


def _problem(args: Mapping[str, Json]) -> SearchProblem[Any, Any]:
    """The problem that the arguments state. Raises ToolError."""
    if (kind := kind_of(args)) is None:
        raise ToolError(f"`problem.kind` must be one of {', '.join(PROBLEMS)}.")
    try:
        problem = kind(kind.arguments.model_validate(args["problem"]))
    except ValidationError as error:
        first = error.errors()[0]
        raise ToolError(f"`{place(('problem', *first['loc']))}`: {first['msg']}.") from None
    if faults := list(dict.fromkeys(problem.faults())):
        raise ToolError(" ".join(faults[:5]))
    return problem


def _mismatches(args: Mapping[str, Json]) -> Iterator[tuple[str, str]]:
    if args.get("strategy") == "dfs" and "beam" in args:
        yield "beam", "Only `bfs` has a beam. Leave it out, or narrow `dfs` with `threshold`."
    if args.get("evaluate") == "checker" and args.get("rubric"):
        yield "rubric", "The checker reads no rubric. Leave it out, or evaluate by `value` or `vote`."
    if (kind := kind_of(args)) is None:
        return
    generate, evaluate = methods(args, exact=kind.exact)
    if not kind.exact and generate == "enumerate":
        yield "generate", f"A {kind.kind} problem has no list of moves to enumerate. Use `propose` or `sample`."
    if not kind.exact and evaluate == "checker":
        yield "evaluate", f"A {kind.kind} problem has no checker. Use `value` or `vote`."
    if generate == "enumerate" and args.get("tools"):
        yield "tools", "Enumerated thoughts use no tools. Leave them out, or generate by `propose` or `sample`."


class TreeSearch(BuiltIn[TreeSearchArguments]):
    name = "tree_search"
    description = (
        "Tree of Thoughts: try several next steps, judge them, and go on from the best. For problems that need "
        "search or backtracking. It gets the outputs of the steps that it depends on."
    )
    arguments = TreeSearchArguments
    nestable = False
    thinks = True
    timeout = 6 * 3600
    output: JsonObject = {
        "type": "object",
        "properties": {
            "outcome": {"type": "string", "enum": ["solved", "impossible"]},
            "answer": {"description": "Text, or a schedule's list of {name, day, start, end}. Or else what blocks."},
            "verified": {"type": "boolean"},
            "path": {"type": "array", "items": TEXT},
        },
        "required": ["outcome", "answer", "verified", "path"],
    }

    @cached_property
    def input_schema(self) -> JsonObject:
        # `if` picks the schema by kind, so that a breach names its field where `anyOf` would name none.
        schema, cases = schema_of(self.arguments), []
        for kind, problem in PROBLEMS.items():
            own = schema_of(problem.arguments)
            schema["$defs"] |= own.pop("$defs", {})
            chosen = {"type": "object", "properties": {"kind": {"const": kind}}, "required": ["kind"]}
            cases.append({"if": chosen, "then": own})
        kinds = {"kind": {"type": "string", "enum": list(PROBLEMS)}}
        schema["properties"]["problem"] |= {"properties": kinds, "required": ["kind"], "allOf": cases}
        return schema

    def faults(self, args: Mapping[str, Json], policy: Policy) -> Iterator[tuple[str, str]]:
        yield from _mismatches(args)
        if "problem" not in args:
            return
        try:
            moves = len(_problem(args).widths())
        except ToolError as error:
            yield "problem", str(error)
        else:
            if args.get("max_depth", moves) < moves:
                yield "max_depth", f"An answer takes {moves} thoughts. Raise `max_depth`, or leave it out."

    def needs_model(self, args: Mapping[str, Json]) -> str | None:
        if (kind := kind_of(args)) and not kind.exact:
            return "problem"
        if args.get("generate") in ("propose", "sample"):
            return "generate"
        if args.get("evaluate") in ("value", "vote"):
            return "evaluate"
        return "rubric" if args.get("rubric") and "evaluate" not in args else None

    def model_calls(self, args: Mapping[str, Json]) -> int:
        return int(self.needs_model(args) is not None)

    def nested_tools(self, args: Mapping[str, Json]) -> list[str]:
        tools = args.get("tools")
        return [tool for tool in tools if isinstance(tool, str)] if isinstance(tools, list) else []

    def estimate(self, args: Mapping[str, Json]) -> Estimate | None:
        if "problem" not in args:
            # The problem comes from an earlier step, so the estimate assumes the kind that costs the most.
            unknown = Text(TextSpec(kind="text", statement="?"))
            return None if args.get("generate") == "enumerate" else cost.estimate(Settings.of(args, unknown), unknown)
        try:
            problem = _problem(args)
        except ToolError:
            return None
        return None if any(_mismatches(args)) else cost.estimate(Settings.of(args, problem), problem)

    async def run(self, args: TreeSearchArguments, context: ToolContext) -> Result:
        problem, settings = await asyncio.to_thread(prepared, args, context.ask)
        prompter = None
        if context.ask and settings.uses_model:
            material = await step_material(context.ask, context, problem.statement(), MATERIAL_CHARACTERS)
            prompter = ThoughtPrompter(context.ask, problem, as_json(material) if material else "")
        generate: Generator = Enumerate(problem, remember=not settings.uses_model)
        if prompter and settings.generate != "enumerate":
            generate = Write(prompter, settings, context)
        search = Search(problem, settings, generate, judge_for(settings, prompter), context)
        await STRATEGIES[settings.strategy](search)
        result = await search.conclude()
        if result.outcome == "not_found":
            raise ToolError(f"No answer was found (not_found), though there may be one. {result.answer}".strip())
        return result


def prepared(args: TreeSearchArguments, ask: Ask | None) -> tuple[SearchProblem[Any, Any], Settings]:
    given = args.model_dump(exclude_none=True)
    problem = _problem(given)
    if mismatch := next(_mismatches(given), None):
        raise ToolError(mismatch[1])
    settings = Settings.of(given, problem)
    if settings.uses_model and ask is None:
        raise ToolError(_NO_MODEL)
    return problem, settings
