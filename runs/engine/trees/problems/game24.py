"""The Game of 24, in exact fractions."""

import ast
import operator
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from fractions import Fraction
from itertools import combinations, permutations
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from runs.engine.toolkit.tool import Arguments
from runs.engine.trees.problem import IllegalMove, Move, SearchProblem

TARGET = 24
_APPLY: dict[str, Callable[[Fraction, Fraction], Fraction]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_PLAIN = str.maketrans("\N{MULTIPLICATION SIGN}\N{DIVISION SIGN}\N{MINUS SIGN}", "*/-")
_NUMBER = r"\(?(-?\d{1,60}(?:/[1-9]\d{0,60}|\.\d{1,60})?)\)?"
_STEP = re.compile(rf"{_NUMBER} ?([-+*/]) ?{_NUMBER}(?: ?= ?{_NUMBER})?(?: ?\(left.*)?\.?")


class Game24Spec(Arguments):
    kind: Literal["game24"]
    numbers: list[Annotated[int, Field(ge=1, le=10**12)]] = Field(min_length=4, max_length=4)


class Term(NamedTuple):
    value: Fraction
    expression: str


Terms = tuple[Term, ...]


def _expression(line: str) -> str:
    return line.translate(_PLAIN).strip().lower().removeprefix("answer:").partition("=")[0].strip()


def _value(node: ast.expr) -> Fraction:
    match node:
        case ast.Constant(value=int(number)):
            return Fraction(number)
        case ast.BinOp(left, sign, right) if type(sign) in _SIGNS:
            return _APPLY[_SIGNS[type(sign)]](_value(left), _value(right))
    raise SyntaxError


def mistake(numbers: Sequence[int], line: str) -> str | None:
    """Why the expression before any `=` is no solution. What it claims to equal is ignored."""
    expression = _expression(line)
    try:
        if not re.fullmatch(r"[0-9 ()+*/-]{1,200}", expression):
            raise SyntaxError
        value = _value(ast.parse(expression, mode="eval").body)
    except SyntaxError:
        return "It is not an expression of whole numbers, brackets and + - * /."
    except ZeroDivisionError:
        return "It divides by zero."
    if sorted(map(int, re.findall(r"\d+", expression))) != sorted(numbers):
        return "It does not use each of the four numbers exactly once."
    return None if value == TARGET else f"It makes {value}, not {TARGET}."


def _as_operand(value: Fraction) -> str:
    return str(value) if value.denominator == 1 and value.numerator >= 0 else f"({value})"


def _combine(terms: Terms, first: int, sign: str, second: int) -> Move[Terms]:
    a, b = terms[first], terms[second]
    rest = [term for n, term in enumerate(terms) if n not in (first, second)]
    expression = f"{a.expression} {sign} {b.expression}"
    made = Term(_APPLY[sign](a.value, b.value), f"({expression})" if rest else expression)
    return Move(f"{_as_operand(a.value)} {sign} {_as_operand(b.value)} = {made.value}", tuple(sorted([*rest, made])))


class Game24(SearchProblem[Game24Spec, Terms]):
    kind = "game24"
    arguments = Game24Spec
    move_format = (
        "A thought combines two of the numbers that are left, and is written like `13 - 9 = 4` and nothing else. "
        "Write fractions exactly and in brackets, like `8 / (1/3) = 24`."
    )

    def headline(self) -> str:
        return f"Make {TARGET} from {', '.join(map(str, self.spec.numbers))}"

    def statement(self) -> str:
        return f"{self.headline()} with + - * /, using each exactly once."

    def start(self) -> Terms:
        return tuple(sorted(Term(Fraction(number), str(number)) for number in self.spec.numbers))

    def widths(self) -> list[int]:
        return [6 * pairs for pairs in (6, 3, 1)]

    def moves(self, state: Terms) -> Iterator[Move[Terms]]:
        for a, b in combinations(range(len(state)), 2):
            for first, sign, second in ((a, "+", b), (a, "*", b), (b, "-", a), (b, "/", a), (a, "-", b), (a, "/", b)):
                if sign != "/" or state[second].value:
                    yield _combine(state, first, sign, second)

    def read(self, state: Terms, text: str) -> Move[Terms]:
        step = _STEP.fullmatch(" ".join(text.translate(_PLAIN).split()))
        if step is None:
            if len(re.findall(r"\d+", _expression(text))) < len(self.spec.numbers):
                raise IllegalMove("Write one step, like `13 - 9 = 4`, or a whole expression.")
            if fault := mistake(self.spec.numbers, text):
                raise IllegalMove(fault)
            return Move(f"{_expression(text)} = {TARGET}", (Term(Fraction(TARGET), _expression(text)),))
        a, sign, b = Fraction(step[1]), step[2], Fraction(step[3])
        if sign == "/" and not b:
            raise IllegalMove("It divides by zero.")
        for first, second in permutations(range(len(state)), 2):
            if (state[first].value, state[second].value) == (a, b):
                if step[4] and Fraction(step[4]) != (result := _APPLY[sign](a, b)):
                    raise IllegalMove(f"That makes {result}, not {step[4]}.")
                return _combine(state, first, sign, second)
        raise IllegalMove(f"It needs {a} and {b} ({self.describe(state)}).")

    def finished(self, state: Terms) -> bool:
        return len(state) == 1

    def refute(self, state: Terms) -> str | None:
        if len(state) > 1:
            return None
        if state[0].value != TARGET:
            return f"It makes {state[0].value}, not {TARGET}."
        return mistake(self.spec.numbers, state[0].expression)

    def answer(self, state: Terms) -> str:
        return state[0].expression

    def key(self, state: Terms) -> Hashable:
        return tuple(term.value.as_integer_ratio() for term in state)

    def describe(self, state: Terms) -> str:
        return f"left: {' '.join(str(term.value) for term in state)}"

    def obstacle(self) -> str:
        return f"No way of combining {', '.join(map(str, self.spec.numbers))} with + - * / makes {TARGET}."
