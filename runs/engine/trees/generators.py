"""The ways to make a thought's children: by listing the problem's moves, or by asking a model."""

import asyncio
import json
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Protocol

from runs.engine.cuts import Cut
from runs.engine.llm.prompting import clipped, shape, together
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.tool import TEXT, ToolContext
from runs.engine.trees.problem import IllegalMove, SearchProblem
from runs.engine.trees.prompting import NoReply, ThoughtPrompter, keyed
from runs.engine.trees.settings import Settings
from runs.engine.trees.tree import Candidate, Node
from runs.engine.values import Json, JsonObject, as_text, dumps

MOST_LOOKUPS = 3
_RESULT_CHARACTERS = 8_000
_ANGLES = (
    "Take the most direct way.",
    "Work backwards from what the answer must satisfy.",
    "Start with the hardest constraint.",
    "Avoid the obvious choice.",
    "Split off a smaller part and settle it.",
    "Look for what could go wrong, and guard against it.",
    "Try a concrete case.",
    "Question an assumption made so far.",
    "Borrow from a similar problem.",
    "Rule out what cannot work.",
)


@dataclass(frozen=True)
class Offspring:
    candidates: list[Candidate]
    whole: bool = False  # no move was left out
    failure: str = ""


class Generator(Protocol):
    async def __call__(self, parent: Node, most: int) -> Offspring: ...


def candidate_from(problem: SearchProblem[Any, Any], parent: Node, text: str) -> Candidate:
    try:
        move = problem.read(parent.state, text)
    except IllegalMove as error:
        return Candidate(text, illegal=str(error))
    return Candidate(move.text, move.state)


class Enumerate:
    """Lists the problem's own moves. With `remember`, it skips the states that another branch has reached."""

    def __init__(self, problem: SearchProblem[Any, Any], *, remember: bool) -> None:
        self.problem, self.remember = problem, remember
        self.seen: set[Hashable] = set()

    async def __call__(self, parent: Node, most: int) -> Offspring:
        seen = self.seen if self.remember else set()
        candidates: list[Candidate] = []
        for count, move in enumerate(self.problem.moves(parent.state), 1):
            if (key := self.problem.key(move.state)) not in seen:
                if len(candidates) == most:
                    return Offspring(candidates)
                seen.add(key)
                candidates.append(Candidate(move.text, move.state))
            if count % 50 == 0:
                await asyncio.sleep(0)
        return Offspring(candidates, whole=True)


class Write:
    """Asks a model for thoughts: all in one call with `propose`, or in one call each with `sample`."""

    def __init__(self, prompter: ThoughtPrompter, settings: Settings, context: ToolContext) -> None:
        self.prompter, self.settings, self.context, self.problem = prompter, settings, context, prompter.problem

    async def __call__(self, parent: Node, most: int) -> Offspring:
        if self.settings.generate == "propose":
            calls = [self._call(f"propose-{parent.id}", parent, most, "Make them differ in substance.")]
        else:
            calls = [self._call(f"sample-{parent.id}-{n}", parent, 1, _ANGLES[n % len(_ANGLES)]) for n in range(most)]
        replies = await together(calls)
        merged: dict[Hashable, Candidate] = {}
        for text in (text for texts, _ in replies for text in texts):
            made = candidate_from(self.problem, parent, text)
            # Two arguments for one answer stay apart, since each counts towards the majority.
            by_state = self.problem.exact and not made.illegal
            merged.setdefault(self.problem.key(made.state) if by_state else " ".join(text.casefold().split()), made)
        return Offspring(list(merged.values()), failure=next((failure for _, failure in replies if failure), ""))

    async def _call(self, name: str, parent: Node, count: int, angle: str) -> tuple[list[str], str]:
        try:
            reply = await self._ask(name, self._prompt(parent, count, angle))
        except NoReply as error:
            return [], str(error)
        thoughts = reply.get("thoughts")
        texts = [text for text in thoughts if isinstance(text, str) and text.strip()] if type(thoughts) is list else []
        return texts[:count], "" if texts else "The model's reply held no thought."

    def _prompt(self, parent: Node, count: int, angle: str) -> str:
        wanted = "one next thought" if count == 1 else f"{count} alternatives for the next thought"
        parts = [f"So far:\n{dumps(self.prompter.line(parent))}", f"Write {wanted}. {angle} {self.problem.move_format}"]
        if not self.problem.exact:
            remaining = self.settings.max_depth - parent.depth - 1
            parts.append(
                f"At most {remaining} more can follow." if remaining else "This is the last step: give the answer."
            )
        if self.settings.rubric:
            parts.append(f"The answer must meet this checklist:\n{dumps(self.settings.rubric)}")
        return "\n\n".join([*parts, 'Reply like {"thoughts": ["..."]}.'])

    async def _ask(self, name: str, prompt: str) -> JsonObject:
        thoughts = {"type": "array", "items": TEXT}
        if not self.settings.tools:
            return await self.prompter(name, prompt, shape(thoughts=thoughts))
        tools = [self.context.catalog[tool] for tool in self.settings.tools if tool in self.context.catalog]
        listing = [{"name": t.name, "description": t.description, "input_schema": t.input_schema} for t in tools]
        offer = (
            f"If you need facts first, you may ask once, for up to {MOST_LOOKUPS} calls of these tools:\n"
            f'{dumps(listing)}\nThen reply like {{"lookups": [{{"tool": "NAME", "args_json": "{{}}"}}], '
            '"thoughts": []}. Otherwise leave "lookups" empty.'
        )
        lookups = {"type": "array", "items": shape(tool=TEXT, args_json=TEXT)}
        reply = await self.prompter(name, f"{prompt}\n\n{offer}", shape(lookups=lookups, thoughts=thoughts))
        if not isinstance(asked := reply.get("lookups"), list) or not asked:
            return reply
        results = await together(self._look_up(f"{name}-tool-{n}", each) for n, each in enumerate(asked[:MOST_LOOKUPS]))
        informed = f"Tool results:\n{dumps(results)}\n\n{prompt}"
        return await self.prompter(f"{name}-informed", informed, shape(thoughts=thoughts))

    async def _look_up(self, name: str, lookup: Json) -> JsonObject:
        try:
            tool, args = lookup["tool"], json.loads(lookup["args_json"])
            key = keyed(name, dumps([tool, args]))
        except (TypeError, KeyError, ValueError, RecursionError):
            return {"error": "A lookup needs `tool`, and `args_json` as a string of JSON."}
        if tool not in self.settings.tools or not isinstance(args, dict):
            return {"tool": tool, "error": "Only the listed tools can be used, with an object of arguments."}
        try:
            result = await self.context.call(key, tool, args)
        except ToolError as error:
            return {"tool": tool, "args": args, "error": str(error)}
        if len(as_text(result.output)) > _RESULT_CHARACTERS:
            self.context.note_cut(Cut.UNREAD)
        warned = {"warning": result.warning} if result.warning else {}
        return {"tool": tool, "args": args, "output": clipped(result.output, _RESULT_CHARACTERS), **warned}
