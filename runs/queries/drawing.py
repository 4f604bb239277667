"""Where each step goes in the small picture of a plan's order."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from runs.engine.plans.graph import Graph
from runs.engine.plans.schema import Plan
from runs.engine.values import shorten
from runs.queries.cards import Card

MOST_STEPS = 40
_WIDTH, _BOX, _ROW, _GAP, _ACROSS = 320, 30, 58, 8, 8


@dataclass(frozen=True)
class Node:
    key: str
    label: str
    tone: str
    x: int
    y: int
    width: int

    @property
    def middle(self) -> int:
        return self.x + self.width // 2


@dataclass(frozen=True)
class Drawing:
    nodes: tuple[Node, ...]
    edges: tuple[str, ...]
    height: int


def draw(plan: Plan, cards: list[Card]) -> Drawing | None:
    if not 1 < len(cards) <= MOST_STEPS:
        return None
    graph, by_id = Graph(plan), {card.step.id: card for card in cards}
    rows = [level[n : n + _ACROSS] for level in graph.levels() for n in range(0, len(level), _ACROSS)]
    nodes = {}
    for depth, row in enumerate(rows):
        width = min((_WIDTH - 2 + _GAP) // len(row) - _GAP, 150)
        left = (_WIDTH - len(row) * (width + _GAP) + _GAP) // 2
        for index, step in enumerate(row):
            card = by_id[step]
            x, y = left + index * (width + _GAP), 1 + depth * _ROW
            nodes[step] = Node(card.key, _label(card, (width - 8) // 7), card.tone, x, y, width)
    edges = (_curve(nodes[need], nodes[step]) for step, needs in graph.needs.items() for need in needs)
    return Drawing(tuple(nodes.values()), tuple(edges), (len(rows) - 1) * _ROW + _BOX + 2)


def _label(card: Card, room: int) -> str:
    path = card.step.args.get("path")
    name = PurePosixPath(path).name if isinstance(path, str) and "${" not in path else ""
    mark = "✓" if card.state.status == "succeeded" and room > 7 else str(card.step.id)
    return shorten(f"{mark} {name or card.step.tool}", room) if room > 7 else mark


def _curve(start: Node, end: Node) -> str:
    top, between = start.y + _BOX, (start.y + _BOX + end.y) // 2
    return f"M{start.middle} {top}C{start.middle} {between} {end.middle} {between} {end.middle} {end.y}"
