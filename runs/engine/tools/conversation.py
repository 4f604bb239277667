"""The loop in which a model reads with tools until it has an answer. `agent` steps and the planner both use it."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import TypeAlias

from runs.engine.llm.model import Ask, ModelRequest, Reply, Turn
from runs.engine.llm.prompting import clipped
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.tool import NestedResult, Tool
from runs.engine.tools.offering import offered
from runs.engine.values import Json, JsonObject, as_text

Call: TypeAlias = Callable[[str, str, JsonObject], Awaitable[NestedResult]]  # as `ToolContext.call`

READING_TOOLS = ("list_files", "read_file", "search")
ON_CUT_RESULTS = (
    "A result that ends with `[cut: ...]` goes on: make exactly the same call again to get its next part, or make a "
    "narrower one, before you rely on it."
)
_CALLS_IN_A_TURN = 8
_RESULT_CHARACTERS = 20_000
_LAST_TURN = "No more tool calls are allowed. Answer now with what you have, and say what you could not find out."


class NoAnswer(Exception):
    """The model still asked for tools in its last turn."""


@dataclass(frozen=True)
class Lookup:
    """A tool that only hands out more of the prompt. It touches nothing, so it is neither checked nor counted."""

    definition: JsonObject  # as the API takes it
    answer: Callable[[Json], str]  # raises ToolError

    def result(self, use: JsonObject) -> JsonObject:
        try:
            return _as_result(use, self.answer(use["input"]))
        except ToolError as error:
            return _as_result(use, str(error)) | {"is_error": True}


class Conversation:
    """A model's turns and tool calls. Each has a key, so after a crash the same conversation is replayed for free.

    The model gets a long result in parts, one for each time that it makes the call.
    """

    def __init__(
        self,
        opening: ModelRequest,
        ask: Ask,
        call: Call,
        tools: Iterable[Tool],
        max_calls: int | None = None,
        lookup: Lookup | None = None,
    ) -> None:
        self._ask, self._call, self._calls_left, self._lookup = ask, call, max_calls, lookup
        self._tools = _by_model_name(tools)
        offers = tuple(offered(name, tool) for name, tool in self._tools.items())
        self._request = opening.model_copy(update={"tools": (*offers, lookup.definition) if lookup else offers})
        self._turn = 0
        self._rests: dict[str, tuple[str, Json]] = {}  # by call: the text still to give, and the whole output
        self.given: list[tuple[JsonObject, Json]] = []  # for each part: the arguments and, with the last, the output

    async def answer(self, max_turns: int) -> Reply:
        """The model's first reply that asks for no tool. It may be cut off. Raises NoAnswer and ModelError."""
        last = self._turn + max_turns
        while True:
            if self._has_nothing_to_call:
                last = min(last, self._turn + 2)  # a model that asks all the same is refused once
            self._turn += 1
            reply = await self._ask(f"turn-{self._turn}", self._request, show=True)
            uses = [block for block in reply.blocks if block["type"] == "tool_use"]
            if not uses:
                return reply
            if self._turn == last:
                raise NoAnswer
            results = await self._results(uses)
            if self._turn + 1 == last or self._has_nothing_to_call:
                results.append({"type": "text", "text": _LAST_TURN})
            # The reply goes back unchanged: its thinking blocks are signed.
            more = (Turn(role="assistant", content=list(reply.blocks)), Turn(role="user", content=results))
            self._request = self._request.model_copy(update={"turns": (*self._request.turns, *more)})

    @property
    def unread(self) -> list[str]:
        """The rest of each long result that the model has not asked for."""
        return [rest for rest, _ in self._rests.values()]

    def fork(self, ask: Ask) -> "Conversation":
        """A copy that goes on by itself from here. It can make no more calls, since their keys would be shared."""
        other = copy(self)
        other._ask, other._calls_left, other._lookup = ask, 0, None
        return other

    def respond(self, answer: Reply, response: str) -> None:
        """Go on after an answer, with all that has been read still before the model."""
        self._request = self._request.answered(answer.text, response)

    @property
    def _has_nothing_to_call(self) -> bool:
        return self._calls_left == 0 and not self._lookup

    async def _results(self, uses: list[JsonObject]) -> list[JsonObject]:
        if not self._lookup:
            return await self._results_of_calls(uses)
        name = self._lookup.definition["name"]
        looked_up = [self._lookup.result(use) for use in uses if use["name"] == name]
        return looked_up + await self._results_of_calls([use for use in uses if use["name"] != name])

    async def _results_of_calls(self, uses: list[JsonObject]) -> list[JsonObject]:
        allowed = min(len(uses), _CALLS_IN_A_TURN)
        refusal = f"At most {_CALLS_IN_A_TURN} calls are made in one turn."
        if self._calls_left is not None:
            allowed = min(allowed, self._calls_left)
            self._calls_left -= allowed
            refusal = refusal if self._calls_left else "No calls are left."
        made = await asyncio.gather(*(self._result(index, use) for index, use in enumerate(uses[:allowed])))
        return [*made, *(_as_result(use, refusal) | {"is_error": True} for use in uses[allowed:])]

    async def _result(self, index: int, use: JsonObject) -> JsonObject:
        """Make one call for the model. A refusal or failure is its result too, since the model may find another way."""
        try:
            return _as_result(use, await self._next_part(f"turn-{self._turn}-{index}", use["name"], use["input"]))
        except ToolError as error:
            return _as_result(use, str(error)) | {"is_error": True}

    async def _next_part(self, key: str, name: str, args: Json) -> str:
        call = json.dumps([name, args], sort_keys=True)
        text, output = self._rests.pop(call, ("", None))
        if not text:
            result = await self._call(key, self._tools[name].name if name in self._tools else name, args)
            text = (f"(Warning: {result.warning})\n\n" if result.warning else "") + as_text(result.output)
            output = result.output
        if rest := text[_RESULT_CHARACTERS:]:
            self._rests[call] = rest, output
        self.given.append((args, None if rest else output))
        return clipped(text, _RESULT_CHARACTERS) or "(empty)"


def _as_result(use: JsonObject, content: str) -> JsonObject:
    return {"type": "tool_result", "tool_use_id": use["id"], "content": content}


def _by_model_name(tools: Iterable[Tool]) -> Mapping[str, Tool]:
    """The tools by the names that the model is given. The API allows no dots, and at most 64 characters."""
    named: dict[str, Tool] = {}
    for index, tool in enumerate(tools):
        name = re.sub(r"[^A-Za-z0-9_-]", "_", tool.name)[:60]
        named[f"{name}_{index}" if name in named else name] = tool
    return named
