"""A problem that is stated in words. Nothing can check its answer."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from runs.engine.toolkit.tool import MULTILINE, Arguments
from runs.engine.trees.problem import IllegalMove, Move, SearchProblem

_ANSWER = re.compile(
    r"(?:^|(?<=[.!?] ))[ \t#]*\**(?:(?:the |my )?final |the )?answer\**:(?:\*\*)?\s*(\S.*)", re.I | re.M | re.S
)


class TextSpec(Arguments):
    kind: Literal["text"]
    statement: str = Field(min_length=1, max_length=20_000, json_schema_extra=MULTILINE)


@dataclass(frozen=True)
class Said:
    text: str = ""
    answer: str = ""


class Text(SearchProblem[TextSpec, Said]):
    kind = "text"
    arguments = TextSpec
    exact = False
    move_format = (
        "A thought is one step towards the answer, in a few sentences. A thought that completes the task ends with "
        "a line that starts with `Answer:`, followed by the whole answer and nothing else."
    )

    def faults(self) -> Iterator[str]:
        if not self.spec.statement.strip():
            yield "`statement` is blank. Say what is to be solved."

    def statement(self) -> str:
        return self.spec.statement

    def start(self) -> Said:
        return Said()

    def read(self, state: Said, text: str) -> Move[Said]:
        if not (text := text.strip()):
            raise IllegalMove("It is empty.")
        found = _ANSWER.search(text)
        return Move(text, Said(text, found[1] if found else ""))

    def finished(self, state: Said) -> bool:
        return bool(state.answer)

    def answer(self, state: Said) -> str:
        return state.answer or state.text

    def key(self, state: Said) -> Hashable:
        return " ".join(self.answer(state).casefold().split()).rstrip(".")

    def describe(self, state: Said) -> str:
        return "gives an answer" if state.answer else ""
