"""Edits that would answer a finding. They are only offered: a person's click saves one as a new version."""

import difflib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import PurePosixPath

from runs.engine.checks.calls import argument_field
from runs.engine.checks.files import saved_encoding
from runs.engine.checks.findings import Code, Finding
from runs.engine.checks.order import clash_over_glob
from runs.engine.checks.structure import meant_step
from runs.engine.planners.searches import EMPTY_SCHEDULE
from runs.engine.plans.edits import following
from runs.engine.plans.references import Path, escape, strings
from runs.engine.plans.schema import Step
from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access
from runs.engine.values import Json, shorten
from runs.state.run_state import RunState
from runs.web.presenters.file_choices import named_file


@dataclass(frozen=True)
class Fix:
    field: str  # of the finding that it answers
    label: str
    step: Step  # as it would then be

    @property
    def key(self) -> str:
        """Identifies the fix by its label, so that a click can never do something other than what the button said."""
        return f"{self.field}: {self.label}"


_Offers = Iterator[tuple[str, Step]]


class Fixer:
    def __init__(self, state: RunState) -> None:
        self._state, self._steps, self._graph = state, state.plan.by_id, state.graph

    def fixes(self, finding: Finding) -> list[Fix]:
        offer = {
            Code.PLACEHOLDER: self._references,
            Code.WRITE_CONFLICT: self._orders,
            Code.MISSING_FILE: self._makers,
            Code.UNKNOWN_DEPENDENCY: self._known_dependencies,
            Code.CYCLE: self._cuts,
            Code.UNKNOWN_TOOL: self._similar_tool,
            Code.PATH_DENIED: self._allowed_folder,
            Code.NEEDS_MODEL: self._schedule,
            Code.NEEDS_ENCODING: self._guessed_encoding,
        }.get(finding.code)
        if offer is None or finding.step not in self._steps:
            return []
        return [Fix(finding.field, *each) for each in offer(self._steps[finding.step], finding.field)]

    def _references(self, step: Step, field: str) -> _Offers:
        args, sources = step.args, []
        for where, text in strings(step.args):
            source = meant_step(text, step) if argument_field(where) == field else None
            if source is not None and self._may_wait(step.id, source):
                args = _put(args, where, f"${{steps.{source}}}")
                sources.append(str(source))
        if sources:
            yield (
                f"Use the output of step {' and '.join(dict.fromkeys(sources))}",
                step.model_copy(update={"args": args}),
            )

    def _orders(self, step: Step, field: str) -> _Offers:
        calls = self._state.planned
        if step.id not in calls:
            return
        rivals = [n for n, other in calls.items() if f"args.{clash_over_glob(calls[step.id], other)}" == field]
        if named := named_file(calls[step.id], field):
            rivals = [*(self._users if Access.WRITE in named.accesses else self._writers)[named.path], *rivals]
        other = next((n for n in rivals if self._may_wait(step.id, n) and self._may_wait(n, step.id)), None)
        if other is not None:
            yield f"Run after step {other}", _waiting(step, add=other)
            yield f"Run before step {other}", _waiting(self._steps[other], add=step.id)

    def _makers(self, step: Step, field: str) -> _Offers:
        named = named_file(self._state.planned.get(step.id), field)
        writers = self._writers[named.path] if named else []
        if named and any(named.path in self._state.planned[n].removed_files for n in writers):
            return
        if (maker := next((n for n in writers if self._may_wait(step.id, n)), None)) is not None:
            yield f"Run after step {maker}, which writes it", _waiting(step, add=maker)

    def _known_dependencies(self, step: Step, field: str) -> _Offers:
        lost = [n for n in self._droppable(step) if not self._can_finish(n)]
        if not lost:
            return
        rest = _waiting(step, drop=lost)
        previous = self._previous.get(step.id)
        if previous is not None and previous not in step.depends_on and self._may_wait(step.id, previous):
            yield f"Wait for step {previous} instead", _waiting(rest, add=previous)
        yield f"Do not wait for step {shorten(' or '.join(map(str, lost)))}", rest

    def _cuts(self, step: Step, field: str) -> _Offers:
        circular = (n for n in self._droppable(step) if n in self._steps and self._graph.is_before(step.id, n))
        if (need := next(circular, None)) is not None:
            yield f"Do not wait for step {need}", _waiting(step, drop=[need])

    def _schedule(self, step: Step, field: str) -> _Offers:
        call = self._state.planned.get(step.id)
        if call and call.tool.thinks and field == "args.problem":
            yield (
                "Make it a schedule, with tables to fill in",
                step.model_copy(update={"args": {"problem": EMPTY_SCHEDULE}}),
            )

    def _similar_tool(self, step: Step, field: str) -> _Offers:
        scope = self._state.scope
        for name in difflib.get_close_matches(step.tool[:100], list(scope.catalog), n=1) if field == "tool" else ():
            if name != step.tool and scope.policy.allows_tool(name):
                yield f"Use `{name}`", step.model_copy(update={"tool": name})

    def _allowed_folder(self, step: Step, field: str) -> _Offers:
        named, scope = named_file(self._state.planned.get(step.id), field), self._state.scope
        if named is None or named.accesses != {Access.WRITE} or named.must_exist or not named.is_unlisted:
            return
        folders = (pattern.removesuffix("**").strip("/") for pattern in scope.policy.paths.write)
        paths = (f"{folder}/{PurePosixPath(named.path).name}" for folder in folders if not set(folder) & set("*?[!"))
        # Only where nothing is yet: a click should not come to replace a file that nobody named.
        free = (p for p in paths if not scope.workspace.rules.judge(p, Access.WRITE).refusal)
        if path := next((p for p in free if scope.workspace.kind(p) is None), None):
            args = step.args | {named.argument: escape(path)}
            moved = {"args": args, "description": following(step.description, step.args, args)}
            yield f"Write `{shorten(path, 80)}` instead", step.model_copy(update=moved)

    def _guessed_encoding(self, step: Step, field: str) -> _Offers:
        if "encoding" in step.args:
            args = {name: value for name, value in step.args.items() if name != "encoding"}
            yield "Leave out `encoding`", step.model_copy(update={"args": args})
            return
        try:
            guess = saved_encoding(self._state.planned[step.id]).name
        except (KeyError, ToolError):
            return  # the step or its file has changed since the check
        yield f"Use the encoding `{guess}`", step.model_copy(update={"args": step.args | {"encoding": guess}})

    def _droppable(self, step: Step) -> list[int]:
        """The dependencies that can be dropped. One that a reference implies would come straight back."""
        used = step.sources & self._steps.keys()
        return [need for need in step.depends_on if need not in used]

    def _can_finish(self, number: int) -> bool:
        return number in self._steps and self._state.step(number).status not in (StepStatus.SKIPPED, StepStatus.FAILED)

    def _may_wait(self, step: int, need: int) -> bool:
        return need != step and self._can_finish(need) and not self._graph.is_before(step, need)

    @cached_property
    def _previous(self) -> dict[int, int]:
        return {later: earlier for earlier, later in pairwise(self._steps)}

    @cached_property
    def _users(self) -> dict[str, list[int]]:
        return self._by_path(Access.READ, Access.WRITE)

    @cached_property
    def _writers(self) -> dict[str, list[int]]:
        return self._by_path(Access.WRITE)

    def _by_path(self, *accesses: Access) -> dict[str, list[int]]:
        steps = defaultdict(list)
        for number, call in self._state.planned.items():
            for path in call.files(*accesses) if self._state.step(number).finished_at is None else ():
                steps[path].append(number)
        return steps


def _waiting(step: Step, *, add: int | None = None, drop: list[int] | None = None) -> Step:
    needs = {*step.depends_on, *([] if add is None else [add])}.difference(drop or ())
    return step.model_copy(update={"depends_on": tuple(sorted(needs))})


def _put(value: Json, where: Path, new: Json) -> Json:
    if not where:
        return new
    copy = value.copy()
    copy[where[0]] = _put(value[where[0]], where[1:], new)
    return copy
