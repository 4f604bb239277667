"""A search's tree, rebuilt from its record. People's commands are tried on it by the rules of the search itself."""

from collections.abc import Iterable
from itertools import count
from typing import Any

from runs.engine.toolkit.thoughts import Action, Steer, Thought, ThoughtStatus
from runs.engine.trees.generators import candidate_from
from runs.engine.trees.problem import SearchProblem
from runs.engine.trees.steering import Refused, TreeSteering
from runs.engine.trees.tree import CONFIRMED, DEAD_END, ILLEGAL, MOST_RECORDED, Judgement, Node, Tree

# A search that is at work makes more thoughts before it takes up an added one. Until then, that has an id from here on.
FIRST_PROVISIONAL_ID = 1_000_000


class RecordedTree(Tree):
    def __init__(
        self, problem: SearchProblem[Any, Any], max_depth: int, record: Iterable[Thought], *, stands_still: bool
    ) -> None:
        """`record` has each thought as often as it was recorded, in that order."""
        super().__init__(problem)
        self.steering = TreeSteering(self, max_depth)
        self._by_id, self.thoughts = {0: self.root}, dict[int, Thought]()
        for thought in record:
            self._restore(thought)
        self._changed.clear()
        is_whole = len(self.thoughts) < MOST_RECORDED
        self._ids = count(len(self.thoughts) if stands_still and is_whole else FIRST_PROVISIONAL_ID)

    def _restore(self, thought: Thought) -> None:
        if (node := self._by_id.get(thought.id)) is None:
            parent = self._by_id[thought.parent or 0]
            node = self._by_id[thought.id] = Node(thought.id, parent, thought.depth, thought.text, None)
            parent.children.append(node)
            parent.expanded = node.is_recorded = True
        if thought.status is not ThoughtStatus.PRUNED:
            node.before_pruning = None
        elif node.status is not ThoughtStatus.PRUNED:
            node.before_pruning = node.status, node.reason
        node.status, node.reason, node.judgement = thought.status, thought.reason, Judgement(thought.score)
        node.refuted = thought.verdict in (ILLEGAL, DEAD_END)
        node.finished = thought.verdict == CONFIRMED if self.problem.exact else self._gives_answer(node)
        self.thoughts[thought.id] = thought

    def _gives_answer(self, node: Node) -> bool:
        state = candidate_from(self.problem, node.parent, node.text).state if node.parent else None
        return state is not None and self.problem.finished(state)

    def find(self, id: int) -> Node | None:
        return self._by_id.get(id)

    def _attach(self, parent: Node | None, text: str, state: Any) -> Node:
        node = super()._attach(parent, text, state)
        if parent:
            node.id = next(self._ids)
            self._by_id[node.id] = node
        return node

    def _read_states(self, last: Node) -> None:
        """The record has no states, so those on the way to a thought are worked out again from their texts."""
        for node in last.path():
            if node.state is None and node.parent and node.parent.state is not None:
                node.state = candidate_from(self.problem, node.parent, node.text).state

    def check_text(self, after: int, text: str) -> None:
        """Raises Refused if the search could not go on with this thought."""
        parent = self._by_id[after]
        self._read_states(parent)
        if parent.state is None:
            raise Refused("Part of this line is masked in the record, so what follows it cannot be checked.")
        self.steering.read(parent, text)

    def apply(self, steer: Steer) -> None:
        if steer.action is Action.ADD and (parent := self.find(steer.thought)):
            self._read_states(parent)
        self.steering.apply(steer)
        for thought in self.changes():
            recorded = self.thoughts.get(thought.id, thought)
            self.thoughts[thought.id] = recorded.model_copy(update=thought.model_dump(include={"status", "reason"}))
