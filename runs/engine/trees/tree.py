"""The thoughts of one search, and which of them have yet to be recorded."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from runs.engine.toolkit.thoughts import Thought, ThoughtStatus
from runs.engine.trees.problem import SearchProblem

CONFIRMED, ILLEGAL, DEAD_END = "correct", "illegal", "dead end"  # the verdicts of the checker
MOST_RECORDED = 2_000
_UNSCORED = 0.5  # ranks between `unlikely` and `likely`: no score is not a bad score


@dataclass(frozen=True, slots=True)
class Judgement:
    score: float | None = None
    verdict: str = ""
    why: str = ""
    hopeless: bool = False  # too bad to be the answer even when nothing is better


@dataclass(frozen=True, slots=True)
class Candidate:
    text: str
    state: Any = None
    illegal: str | None = None


@dataclass(eq=False, slots=True)
class Node:
    id: int
    parent: "Node | None"
    depth: int
    text: str
    state: Any
    judgement: Judgement = field(default_factory=Judgement)
    status: ThoughtStatus = ThoughtStatus.OPEN
    reason: str = ""
    children: list["Node"] = field(default_factory=list)
    finished: bool = False
    refuted: bool = False  # by the checker, which nobody overrules
    expanded: bool = False
    candidate: bool = False  # a finished thought that may be the answer
    pinned_by: str = ""
    added_by: str = ""
    before_pruning: tuple[ThoughtStatus, str] | None = None
    is_recorded: bool = False

    @property
    def merit(self) -> float:
        return _UNSCORED if self.judgement.score is None else self.judgement.score

    @property
    def waiting(self) -> bool:
        return self.status is ThoughtStatus.KEPT and not self.expanded and not self.finished

    def path(self) -> list["Node"]:
        """From the first thought after the root to this one."""
        path, node = [], self
        while node.parent:
            path.append(node)
            node = node.parent
        return path[::-1]

    def branch(self) -> Iterator["Node"]:
        nodes = [self]
        for node in nodes:
            nodes += node.children
            yield node


def ranked(nodes: list[Node]) -> list[Node]:
    """The nodes with the best first. Of equal ones, the earliest proposed comes first."""
    return sorted(nodes, key=lambda node: -node.merit)


class Tree:
    def __init__(self, problem: SearchProblem[Any, Any]) -> None:
        self.problem = problem
        self.nodes: list[Node] = []
        self._changed: dict[int, Node] = {}
        self.root = self.add(None, Candidate(problem.title(), problem.start()))

    def find(self, id: int) -> Node | None:
        return self.nodes[id] if 0 <= id < len(self.nodes) else None

    def _attach(self, parent: Node | None, text: str, state: Any) -> Node:
        node = Node(len(self.nodes), parent, parent.depth + 1 if parent else 0, text, state)
        self.nodes.append(node)
        if parent:
            parent.children.append(node)
        return node

    def add(self, parent: Node | None, candidate: Candidate) -> Node:
        """Add a thought, and cut it at once if the checker refutes it."""
        node = self._attach(parent, candidate.text, candidate.state)
        if node.id < MOST_RECORDED:
            self.show(node)
        if fault := candidate.illegal or self.problem.refute(node.state):
            node.refuted, node.judgement = True, Judgement(0, ILLEGAL if candidate.illegal else DEAD_END, fault, True)
            self.mark(node, ThoughtStatus.CUT, f"Not a legal move. {fault}" if candidate.illegal else fault)
        elif self.problem.finished(node.state):
            node.finished = True
            if self.problem.exact:
                node.judgement = Judgement(1, CONFIRMED, "The checker confirms it.")
        return node

    def show(self, node: Node) -> None:
        """Record the node and its ancestors, even if MOST_RECORDED has been passed."""
        above: Node | None = node
        while above and not above.is_recorded:
            above.is_recorded = True
            self._changed[above.id] = above
            above = above.parent

    def mark(self, node: Node, status: ThoughtStatus, reason: str) -> None:
        node.status, node.reason = status, reason
        if node.is_recorded:
            self._changed[node.id] = node

    def note(self, node: Node, remark: str) -> None:
        self.mark(node, node.status, f"{node.reason.replace(remark, '').strip()} {remark}".strip())

    def changes(self) -> list[Thought]:
        """The thoughts that have changed since the last call, parents before their children."""
        changed, self._changed = self._changed, {}
        return [self._thought(changed[id]) for id in sorted(changed)]

    def _thought(self, node: Node) -> Thought:
        return Thought(
            id=node.id,
            parent=node.parent.id if node.parent else None,
            depth=node.depth,
            text=node.text,
            state="" if node.state is None else self.problem.describe(node.state),
            score=node.judgement.score,
            verdict=node.judgement.verdict,
            why=node.judgement.why,
            status=node.status,
            reason=node.reason,
        )
