"""What a search needs to know about a kind of problem."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from runs.engine.toolkit.tool import Arguments
from runs.engine.values import Json

Spec = TypeVar("Spec", bound=Arguments)
State = TypeVar("State")


@dataclass(frozen=True, slots=True)
class Move(Generic[State]):
    text: str
    state: State


class IllegalMove(Exception):
    """A thought breaks a rule of the problem. The message says which."""


class SearchProblem(ABC, Generic[Spec, State]):
    kind: ClassVar[str]
    arguments: type[Spec]
    exact: ClassVar[bool] = True  # it can list its moves and check an answer
    move_format: ClassVar[str]  # how a model is to write one thought

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    @abstractmethod
    def statement(self) -> str: ...

    @abstractmethod
    def start(self) -> State: ...

    @abstractmethod
    def read(self, state: State, text: str) -> Move[State]:
        """The move that a model or a person wrote. Raises IllegalMove."""

    @abstractmethod
    def finished(self, state: State) -> bool: ...

    @abstractmethod
    def answer(self, state: State) -> Json: ...

    @abstractmethod
    def key(self, state: State) -> Hashable:
        """A key that is equal for equivalent states, and for finished states with the same answer."""

    def title(self) -> str:
        return self.statement()

    def headline(self) -> str:
        """The problem in a few words, for the line of its step. It may be asked of a problem that has faults."""
        return self.title()

    def faults(self) -> Iterator[str]:
        """What is wrong beyond the schema. A problem that has faults cannot be searched."""
        return iter(())

    def describe(self, state: State) -> str:
        return ""

    def moves(self, state: State) -> Iterator[Move[State]]:
        """Enough moves to reach an answer if there is one, the preferred first."""
        return iter(())

    def widths(self) -> list[int]:
        """For each move of a whole solution, the most choices that `moves` can give."""
        return []

    def refute(self, state: State) -> str | None:
        """The checker: why no answer can come of this state. A finished state that it passes is correct."""
        return None

    def obstacle(self) -> str:
        """Why there is no answer, once a complete search has found none."""
        return "Every possibility was tried."
