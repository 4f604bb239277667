"""The ToolContext of an attempt, or of the planner. The check, the budget and the record lie behind its methods."""

import asyncio
import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial

from django.utils import timezone

from runs import masking, projects
from runs.actions import steering
from runs.actions.change import Change
from runs.engine.checks.calls import nested_refusal
from runs.engine.checks.files import file_findings
from runs.engine.checks.planned import PlannedCall
from runs.engine.cuts import Cut, cut_in
from runs.engine.llm.model import Ask, ModelError, ModelRequest, OverBudget, Reply, Unavailable
from runs.engine.llm.waiting import tool_timeout
from runs.engine.marks import WITHHELD, holds_gap, holds_mark
from runs.engine.mcp.server_tools import ServedTool
from runs.engine.plans.schema import Step
from runs.engine.policy.schema import Effect, Policy
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.http import Http
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.scope import Scope
from runs.engine.toolkit.thoughts import Steer, Thought
from runs.engine.toolkit.tool import Input, NestedResult, OutputFile, Tool
from runs.engine.toolkit.workspace import Workspace
from runs.engine.tools.agent import Agent
from runs.engine.values import MASK, Json, JsonObject, as_text, bounded, dumps, storable
from runs.models import EventKind, Run
from runs.models.payloads import NestedCallData, ThoughtsData
from runs.state.look import current_look
from runs.state.searches import events_of_search, inside_steps
from runs.state.stored_files import contents_of
from runs.worker.dispatch import Dispatch
from runs.worker.mcp_servers import call_tool
from runs.worker.writer import Writer

_FAILURES = (EventKind.CALL_GIVEN_UP, EventKind.TOOL_FAILED, EventKind.TOOL_REFUSED)
_HELD_POLL = 0.2
_UNTIL_RELEASED = timedelta(days=365)


class Paused(Exception):
    """A search has stopped, because its run is paused. It replays from the record when the run is resumed."""


@dataclass
class _Earlier:
    """What earlier attempts at this step have recorded."""

    outputs: dict[str, JsonObject]
    batches: dict[int, Json]
    failures: dict[str, str]


@dataclass
class Context:
    workspace: Workspace
    policy: Policy
    inputs: tuple[Input, ...]
    started_at: datetime
    ask: Ask | None
    _writer: Writer
    _its_run: Run  # with its project loaded, because the database may not be used here
    _call: PlannedCall
    output_file: OutputFile | None
    # Whether the tool may have met a mask or a cut mark. If not, any that its output holds is ordinary text.
    has_hidden: bool
    preview: int | None = None  # the number of the preview that it is part of
    # Whether it may have changed something. Work on a draft has not, until its changes are being applied.
    is_irrevocable: bool = False
    is_planner: bool = False  # its calls belong to no step
    sleeps_until: datetime | None = field(default=None, init=False)
    has_acted: bool = field(default=False, init=False)  # the tool has returned, and only its `expect` is left
    read: dict[str, str] = field(default_factory=dict, init=False)  # the fingerprints of what nested calls read
    cut: Cut | None = field(default=None, init=False)
    _is_held: bool = field(default=False, init=False)
    _batches: int = field(default=0, init=False)
    _earlier: _Earlier | None = field(default=None, init=False)

    @classmethod
    def of(cls, move: Dispatch, started_at: datetime, ask: Ask | None, writer: Writer, run: Run) -> "Context":
        call = move.call
        workspace = replace(call.workspace, expected=move.targets)
        policy, file, has_hidden = call.scope.policy, move.output_file, move.inputs_hide_something
        stage = (move.preview, call.tool.side_effect and not move.on_draft)
        return cls(workspace, policy, move.inputs, started_at, ask, writer, run, call, file, has_hidden, *stage)

    @classmethod
    def of_planner(cls, scope: Scope, tools: Sequence[Tool], writer: Writer, run: Run) -> "Context":
        """The planner looks as an `agent` step with these tools would."""
        args = {"tools": [tool.name for tool in tools]}
        call = PlannedCall(Step(id=0, tool=Agent.name, args=args), Agent(), scope, args, ())
        started_at = run.status_since
        return cls(scope.workspace, scope.policy, (), started_at, None, writer, run, call, None, False, is_planner=True)

    def __post_init__(self) -> None:
        # The parts of an endpoint's address, and the thoughts that people add to a search, are masked elsewhere.
        call = self._call
        is_masked_elsewhere = call.tool.thinks or any(need.kind == "endpoint" for need in call.tool.needs(call.known))
        self.has_hidden |= is_masked_elsewhere or WITHHELD in as_text(call.args)
        if self.ask and self._call.tool.thinks:
            self.ask = partial(self._ask_once, self.ask)
        if self.ask and call.item:
            self.ask = partial(_ask_unseen, self.ask)

    @property
    def catalog(self) -> Mapping[str, Tool]:
        return self._call.scope.catalog

    @property
    def _step(self) -> int:
        return self._call.step.id

    @property
    def http(self) -> Http:
        # Only a call whose findings were overridden gets to run.
        return Http(self.policy, [each.host for each in self._call.destinations])

    async def idempotency_key(self) -> str:
        # The task's digest is salted, so unlike the run's number it occurs in no other installation.
        task = await self._writer.submit(lambda c: c.run.task_id)
        place = [self._step, self._call.item] if self._call.item else self._step
        return hashlib.sha256(dumps(storable([task, place, self._call.args])).encode()).hexdigest()[:32]

    async def call_server(self, args: JsonObject) -> Json:
        tool = self._call.tool
        assert isinstance(tool, ServedTool)
        return await call_tool(tool, args, may_act=lambda: not tool.side_effect or self._writer.lease.is_valid)

    async def reverted_files(self, hashes: Collection[str]) -> dict[str, bytes]:
        return await self._writer.submit(lambda c: contents_of(c.run.reverts_id, hashes) if c.run.reverts_id else {})

    def mask(self, text: str) -> str:
        masked = masking.mask(text)
        if masked.count(MASK) > text.count(MASK):
            self.has_hidden = True
        return masked

    def note_cut(self, cut: Cut) -> None:
        self.cut = self.cut or cut

    def progress(self, text: str) -> None:
        if not self._call.item:
            self._writer.show(self._step, text)

    async def sleep_until(self, moment: datetime) -> None:
        self.sleeps_until = moment
        self._writer.request_turn()
        await asyncio.sleep((moment - timezone.now()).total_seconds())
        self.sleeps_until = None

    async def _recall(self) -> _Earlier:
        def load(c: Change) -> _Earlier:
            kinds = (EventKind.TOOL_SUCCEEDED, *_FAILURES)
            if self.is_planner:
                events = current_look(c.run, *kinds)
            else:
                events = inside_steps(c.run, *kinds, preview=self.preview, step=self._step)[self._step]
            if self._call.tool.thinks:
                events += events_of_search(c.run, self._step)
            return _Earlier(
                {e.payload(NestedCallData).key: e.data for e in events if e.kind == EventKind.TOOL_SUCCEEDED},
                {
                    e.payload(ThoughtsData).batch: e.data["thoughts"]
                    for e in events
                    if e.kind == EventKind.THOUGHTS_RECORDED
                },
                {e.payload(NestedCallData).key: e.data["error"] for e in events if e.kind in _FAILURES},
            )

        self._earlier = self._earlier or await self._writer.submit(load)
        return self._earlier

    async def _record(self, kind: EventKind, data: JsonObject, **content: Json) -> None:
        step = None if self.is_planner else self._step
        named = {"step": step} | ({"preview": self.preview} if self.preview else {})
        await self._writer.submit(lambda c: c.record(kind, named | data, **content))

    async def _ask_once(self, ask: Ask, key: str, request: ModelRequest, *, show: bool = False) -> Reply:
        """Ask the model, and on replay fail again if it failed before. Otherwise recorded steering would not fit."""
        name = _digest(key, request.model_dump())
        if failure := (await self._recall()).failures.get(name):
            raise ModelError(failure)
        try:
            return await ask(key, request, show=show)
        except ModelError as error:
            if not isinstance(error, OverBudget | Unavailable):
                await self._record(EventKind.CALL_GIVEN_UP, {"key": name}, error=str(error))
            raise

    async def call(self, key: str, tool: str, args: JsonObject) -> NestedResult:
        asked = storable({"tool": tool, "args": args}, self.mask)
        named = {"key": _digest(f"item {self._call.item} {key}" if self._call.item else key, asked)}
        earlier = await self._recall()
        if failure := earlier.failures.get(named["key"]):
            self.has_hidden |= holds_mark(failure)
            raise ToolError(failure)
        if stored := earlier.outputs.get(named["key"]):
            self.has_hidden |= holds_mark(stored.get("output"))
            self.read = stored["files"] | self.read
            if stored.get("cut"):
                self.note_cut(Cut.INPUT)
            return NestedResult(stored.get("output"), stored.get("warning", ""))
        try:
            nested = await asyncio.to_thread(self._checked, asked["tool"], asked["args"])
        except ToolError as refusal:
            await self._record(EventKind.TOOL_REFUSED, named, asked=asked, error=str(refusal))
            raise
        await self._record(EventKind.TOOL_STARTED, named, asked=asked)
        try:
            output, files, cut = await self._run(nested, named["key"])
        except ToolError as error:
            await self._record(EventKind.TOOL_FAILED, named, asked=asked, error=str(error))
            self.has_hidden |= holds_mark(str(error))
            raise ToolError(self.mask(str(error)), retryable=error.retryable) from None  # a model will read it
        self.read = files | self.read
        if cut:
            self.note_cut(Cut.INPUT)
            named |= {"cut": cut}
        warning = await asyncio.to_thread(_warning_about, nested)
        warned = {"warning": warning} if warning else {}
        await self._record(EventKind.TOOL_SUCCEEDED, named, asked=asked, output=output, files=files, **warned)
        return NestedResult(output, warning)

    def current_scope(self) -> Scope:
        """The run's scope with the policy as it is now, and with the real workspace."""
        return projects.scope_of(self._its_run)

    def _checked(self, name: str, args: Json) -> PlannedCall:
        scope, parent = self.current_scope(), self._call
        if self.preview:
            scope = scope.on_draft(parent.scope.workspace.files)
        if name not in parent.tool.nested_tools(parent.args) or name not in scope.catalog:
            raise ToolError(f"{'The planner' if self.is_planner else 'This step'} may not use `{name}`.")
        if not isinstance(args, dict):
            raise ToolError("The arguments must be an object.")
        tool, step = scope.catalog[name], Step(id=self._step, description=parent.step.description, tool=name, args=args)
        # Not PlannedCall.planned: what a model wrote is never read as a reference.
        nested = PlannedCall(step, tool, scope, tool.defaults(step.description) | args, (), item=parent.item)
        if tool.fingerprint != parent.scope.catalog[name].fingerprint:
            raise ToolError(f"`{name}` has changed since this step was approved.")
        if (self.is_planner or self.preview) and nested.uses_network:
            raise ToolError(
                "Nothing is sent over the network before the plan is approved. Give this a step of its own."
            )
        if refusal := nested_refusal(nested):
            raise ToolError(refusal)
        if self.has_hidden and nested.passes_data_on and holds_mark(args):
            raise ToolError(f"A mark such as `{MASK}` stands for something that was left out, so it is never sent.")
        return nested

    async def _run(self, nested: PlannedCall, key: str) -> tuple[Json, dict[str, str], Cut | None]:
        workspace = nested.scope.workspace
        files = {path: await asyncio.to_thread(workspace.state, path) for path in nested.files(Access.READ)}
        ask = self.ask and partial(_ask_under, key, self.ask)
        context = replace(
            self, workspace=workspace, policy=nested.scope.policy, ask=ask, _call=nested, output_file=None
        )
        try:
            async with tool_timeout(nested.tool.timeout):
                result = await nested.tool.call(nested.sent, context)
        except TimeoutError:
            raise ToolError(f"`{nested.tool.name}` did not finish within {nested.tool.timeout:g} seconds.") from None
        output, is_cut = await asyncio.to_thread(lambda: bounded(storable(result, context.mask)))
        self.has_hidden |= is_cut or holds_gap(output) or (context.has_hidden and holds_mark(output))
        return output, files, context.cut or (Cut.TOO_LONG if is_cut else cut_in(nested.tool.name, output))

    async def think(self, thoughts: Sequence[Thought]) -> None:
        batch = storable([thought.model_dump(mode="json") for thought in thoughts], masking.mask)
        number, self._batches = self._batches, self._batches + 1
        earlier = await self._recall()
        if earlier.batches.get(number) != batch:
            # From here on this is a new search, whatever an earlier attempt went on to do.
            earlier.batches.clear()
            await self._record(EventKind.THOUGHTS_RECORDED, {"batch": number, "count": len(batch)}, thoughts=batch)

    async def steering(self, point: int, *, level_end: bool, is_last: bool) -> list[Steer]:
        is_replay = self._batches in (await self._recall()).batches

        def take_up(c: Change) -> tuple[list[Steer] | None, bool]:
            """It runs on the writing thread, so that `_is_held` is never set from an out-of-date read."""
            steers = steering.take_up(c, self._step, point, level_end=level_end, is_last=is_last, is_replay=is_replay)
            self._is_held = steers is None and not c.run.is_paused
            self.sleeps_until = c.now + _UNTIL_RELEASED if self._is_held else None
            return steers, c.run.is_paused

        while True:
            steers, is_paused = await self._writer.submit(take_up)
            if steers is not None:
                return steers
            if is_paused:
                raise Paused
            await asyncio.sleep(_HELD_POLL)
            while self.sleeps_until:  # noqa: ASYNC110  (until `doubt_hold`, which another thread calls)
                await asyncio.sleep(_HELD_POLL)

    def doubt_hold(self) -> None:
        """Keep a held search on its worker until it has looked again, since someone may just have released it."""
        if self._is_held:
            self.sleeps_until = None


def _warning_about(call: PlannedCall) -> str:
    return masking.mask(" ".join(each.message for each in file_findings(call) if each.effect is Effect.WARN))


async def _ask_under(outer: str, ask: Ask, key: str, request: ModelRequest, *, show: bool = False) -> Reply:
    """Ask with the nested call's key as a prefix, so that two equal calls at once each get their own reply."""
    return await ask(f"{outer} {key}", request, show=show)


async def _ask_unseen(ask: Ask, key: str, request: ModelRequest, *, show: bool = False) -> Reply:
    """Ask without showing the reply as it is written. A loop's items would all write into its one place at once."""
    return await ask(key, request, show=False)


def _digest(key: str, asked: Json) -> str:
    return hashlib.sha256(dumps([key, storable(asked)]).encode()).hexdigest()[:16]
