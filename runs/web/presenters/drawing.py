"""Where each step goes in the picture of a plan's order."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from statistics import fmean

from runs.engine.plans.graph import Graph
from runs.engine.values import shorten
from runs.web.presenters.cards import Card

_WIDTH, _BOX, _GAP, _BETWEEN_LEVELS, _WIDEST, _ACROSS, _LETTER = 320, 30, 6, 26, 150, 8, 7
# A step that waits for more steps than this gets a line from each, because finding the redundant ones would be slow.
_MOST_COMPARED = 50


@dataclass(frozen=True)
class StepBox:
    key: str
    label: str
    title: str
    tone: str
    needs: str
    x: int
    y: int
    width: int

    @property
    def middle(self) -> int:
        return self.x + self.width // 2


@dataclass(frozen=True)
class Level:
    """Steps that do not wait for each other. If they take several rows, lines end at a frame around them."""

    top: int
    bottom: int

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def is_framed(self) -> bool:
        return self.height > _BOX

    def port(self, node: StepBox) -> int:
        return _WIDTH // 2 if self.is_framed else node.middle


@dataclass(frozen=True)
class Drawing:
    nodes: tuple[StepBox, ...]
    frames: tuple[Level, ...]
    lines: str
    height: int


def draw(graph: Graph, cards: list[Card]) -> Drawing | None:
    if len(cards) < 2:
        return None
    by_id = {card.step.id: card for card in cards}
    nodes: dict[int, StepBox] = {}
    levels: dict[int, Level] = {}
    top = 1
    for steps in graph.levels():
        # Under what they wait for, so that few lines cross.
        steps.sort(key=lambda step: fmean([nodes[n].middle for n in graph.needs[step] if n in nodes] or [0]))
        level, placed = _place([by_id[step] for step in steps], top)
        nodes |= zip(steps, placed, strict=True)
        levels |= dict.fromkeys(steps, level)
        top = level.bottom + _BETWEEN_LEVELS
    lines = (
        _curve(levels[need].port(nodes[need]), levels[need].bottom, levels[step].port(nodes[step]), levels[step].top)
        for need, step in _direct_needs(graph)
    )
    frames = tuple(level for level in dict.fromkeys(levels.values()) if level.is_framed)
    return Drawing(tuple(nodes.values()), frames, "".join(dict.fromkeys(lines)), top - _BETWEEN_LEVELS + 1)


def _place(cards: list[Card], top: int) -> tuple[Level, list[StepBox]]:
    across = min(len(cards), _ACROSS)
    padding = _GAP if len(cards) > across else 0
    width = min((_WIDTH - 2 - 2 * padding + _GAP) // across - _GAP, _WIDEST)
    left = (_WIDTH - across * (width + _GAP) + _GAP) // 2
    nodes = [
        _node(card, left + index % across * (width + _GAP), top + padding + index // across * (_BOX + _GAP), width)
        for index, card in enumerate(cards)
    ]
    return Level(top, nodes[-1].y + _BOX + padding), nodes


def _node(card: Card, x: int, y: int, width: int) -> StepBox:
    step, room = card.step, (width - 8) // _LETTER
    path = step.args.get("path")
    name = PurePosixPath(path).name if isinstance(path, str) and "${" not in path else ""
    mark = "✓" if card.state.status == "succeeded" else str(step.id)
    label = shorten(f"{mark} {name or step.tool}", room) if room > 7 else str(step.id)
    title = " · ".join([f"Step {step.id}: {shorten(step.description or step.tool)}", *(b[0] for b in card.badges)])
    return StepBox(card.key, label, title, card.tone, " ".join(map(str, step.depends_on)), x, y, width)


def _direct_needs(graph: Graph) -> Iterator[tuple[int, int]]:
    """The dependencies to draw. Those that follow from others are left out, as they would run behind other steps."""
    ordered = set(graph.order)
    for step, needs in graph.needs.items():
        others = needs if step in ordered and len(needs) <= _MOST_COMPARED else ()
        yield from ((need, step) for need in needs if not any(graph.is_before(need, other) for other in others))


def _curve(x1: int, y1: int, x2: int, y2: int) -> str:
    between = (y1 + y2) // 2
    return f"M{x1} {y1}C{x1} {between} {x2} {between} {x2} {y2}"
