"""Making a run's task and plan from a saved plan and the values of its inputs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from itertools import groupby

from runs.engine.checks.planned import FILE_NAME, FILE_TEXT, PlannedCall
from runs.engine.plans import references
from runs.engine.plans.references import Path, Reference
from runs.engine.plans.schema import MAX_PLAN_BYTES, Step
from runs.engine.plans.urls import is_url
from runs.engine.saved.commands import with_assignments
from runs.engine.saved.document import Document
from runs.engine.saved.inputs import PLACEHOLDER, BadInput, Input, on_day
from runs.engine.saved.quoting import Slot, Syntax, quoted
from runs.engine.schemas import hint, schema_at, types_of
from runs.engine.toolkit.scope import Scope
from runs.engine.tools.command import RunCommand
from runs.engine.values import Json, JsonObject, as_text, place, shorten

# The names of arguments, in our tools and commonly in others', that hold code or select what a step does.
_CODE = ("command", "cmd", "script", "code", "sql", "expression", "pattern", "regex", "tools", "source")
_WITH_INPUTS = ("description", "args", "expect")
_MOST_USES = 500

Piece = str | Reference | Slot


@dataclass(frozen=True)
class Filled:
    task: str
    plan: JsonObject


def fill_in(document: Document, values: Mapping[str, Json], scope: Scope, day: date) -> Filled:
    """`values` are as `read_values` gives them. One is never searched for inputs or references. Raises BadInput."""
    filler = _Filler({each.name: each for each in document.inputs}, on_day(document.inputs, values, day), scope)
    steps = [filler.step(step) for step in document.plan.steps]
    return Filled(filler.words(document.task), document.plan.data() | {"steps": steps})


def check_places(document: Document, scope: Scope) -> None:
    """Raises BadInput unless each input is used, and only where it can be kept as data."""
    for step in document.plan.steps:
        for name, value in step.data().items():
            if name not in _WITH_INPUTS and any(_names_in(value)):
                raise BadInput(f"Step {step.id} has an input in `{shorten(name)}`. Use inputs in its arguments.")
    used = list(_names_in([document.task, document.plan.data()["steps"]]))
    if len(used) > _MOST_USES:
        raise BadInput(f"Inputs are used in {len(used):,} places; the limit is {_MOST_USES}.")
    if unused := next((each for each in document.inputs if each.name not in used), None):
        raise BadInput(f"The input `{unused.name}` is not used. Write `{unused.placeholder}` where it belongs.")
    fill_in(document, {each.name: each.example for each in document.inputs}, scope, date.max)


def _names_in(value: Json) -> Iterator[str]:
    return (name for _, text in references.strings(value) for name in PLACEHOLDER.findall(text))


@dataclass
class _Filler:
    inputs: Mapping[str, Input]
    values: Mapping[str, Json]
    scope: Scope
    size: int = 0  # of the values that have been put in, and a share of the text that their slots keep

    def step(self, step: Step) -> JsonObject:
        paths = self._path_arguments(step) if any(_names_in(step.args)) else set()
        filled = {
            "description": self.words(step.description),
            "args": references.each_string(step.args, lambda text, where: self._argument(text, where, step, paths)),
        }
        if step.expect:
            filled["expect"] = references.each_string(step.expect.data(), lambda text, _: self.words(text))
        return step.data() | filled

    def words(self, text: str) -> str:
        """A text that only people and models read."""
        return "".join(piece.text if isinstance(piece, Slot) else str(piece) for piece in self._pieces([text]))

    def _argument(self, text: str, where: Path, step: Step, paths: set[str]) -> Json:
        if not PLACEHOLDER.search(text):
            return text
        try:
            pieces = self._pieces(references.split(text, in_loop=step.is_loop))
            syntax = self._syntax(step, where, pieces, paths)
            if syntax is Syntax.SHELL:
                return _written(with_assignments(pieces), step)
            written = _written([quoted(each, syntax) if isinstance(each, Slot) else each for each in pieces], step)
        except BadInput as error:
            raise BadInput(f"Step {step.id}, `{shorten(place(where))}`: {error}") from None
        value = self.values[whole[1]] if (whole := PLACEHOLDER.fullmatch(text)) else written
        return written if isinstance(value, str) or self._takes_only_text(step, where) else value

    def _pieces(self, parts: Sequence[str | Reference]) -> list[Piece]:
        pieces: list[Piece] = []
        before = ""
        for part in parts:
            # Splitting at a pattern with one group gives the text and the names in turns.
            for index, each in enumerate(PLACEHOLDER.split(part) if isinstance(part, str) else [part]):
                piece = self._slot(str(each), before) if index % 2 else each
                pieces += [piece] if piece else []
                # What an input holds must not change how the rest of the argument is read, unless the author wrote it.
                is_authors = isinstance(piece, Slot) and bool(piece.input.choices)
                before += piece if isinstance(piece, str) else piece.text if is_authors else "x"
        return pieces

    def _slot(self, name: str, before: str) -> Slot:
        if name not in self.inputs:
            raise BadInput(f"There is no input `{shorten(name)}`{hint(name, self.inputs)}. Add it to `inputs`.")
        text = as_text(self.values[name])
        self.size += len(text) + len(before) // 100
        if self.size > MAX_PLAN_BYTES:
            raise BadInput("With these inputs the plan would be larger than 1 MB. Use shorter values.")
        return Slot(self.inputs[name], text, before)

    def _path_arguments(self, step: Step) -> set[str]:
        if step.tool not in self.scope.catalog:
            return set()
        call = replace(PlannedCall.pattern(step, self.scope), unresolved=())
        return {use.argument for use in call.tool.touches(call.known, self.scope.policy)}

    def _syntax(self, step: Step, where: Path, pieces: list[Piece], paths: set[str]) -> Syntax:
        tool, name = self.scope.catalog.get(step.tool), references.argument_name(where)
        if isinstance(tool, RunCommand) and where == ("command",):
            return Syntax.SHELL
        if where == ("regex",):
            raise BadInput("An input cannot switch patterns on, since that would turn the other inputs into patterns.")
        if step.args.get("regex") and name in ("query", "old", "new"):
            return Syntax.REPLACEMENT if name == "new" else Syntax.PATTERN
        if name == "glob":
            return Syntax.GLOB
        if name in FILE_NAME or where[0] in paths:
            return Syntax.PATH
        is_ours = tool is not None and tool.contained
        # Another program's `query` is often in a language of its own, such as SQL.
        if name in _CODE or (name == "query" and len(pieces) > 1 and not is_ours):
            return Syntax.CODE
        shape = [(each, False) if isinstance(each, str) else ("x", True) for each in pieces]
        return Syntax.URL if not is_ours and name not in FILE_TEXT and is_url(name, shape) else Syntax.TEXT

    def _takes_only_text(self, step: Step, where: Path) -> bool:
        with suppress(LookupError):
            wanted = types_of(schema_at(self.scope.catalog[step.tool].input_schema, where))
            return wanted - {"null"} == {"string"}
        return False


def _written(pieces: list[str | Reference], step: Step) -> str:
    """The argument that has exactly these pieces: the references that its author wrote, and no other."""
    wanted = _joined(pieces)
    text = "".join(references.escape(p, in_loop=step.is_loop) if isinstance(p, str) else p.text for p in wanted)
    if _joined(references.split(text, in_loop=step.is_loop)) != wanted:
        raise BadInput("An input's value would run into the reference beside it. Take out the `$` at its end.")
    return text


def _joined(pieces: list[str | Reference]) -> list[str | Reference]:
    joined: list[str | Reference] = []
    for is_text, group in groupby(pieces, lambda piece: isinstance(piece, str)):
        alike = list(group)
        joined += ["".join(map(str, alike))] if is_text else alike
    return joined
