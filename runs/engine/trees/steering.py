"""What people can do to a running search."""

from runs.engine.toolkit.thoughts import Action, Steer, ThoughtStatus
from runs.engine.trees.generators import candidate_from
from runs.engine.trees.tree import Candidate, Node, Tree, ranked

_NOTHING_LEFT = "Nothing is left to try from this thought, within the depth limit."


class Refused(Exception):
    """A command cannot take effect. The message says why."""


class TreeSteering:
    def __init__(self, tree: Tree, max_depth: int) -> None:
        self.tree, self.max_depth = tree, max_depth
        self.accepted: Node | None = None
        self.accepted_by = ""
        self.has_pruned = False
        self._opened: list[Node] = []

    def opened(self) -> list[Node]:
        """The thoughts that people have put forward since this was last asked."""
        opened, self._opened = self._opened, []
        return opened

    def obstacle(self, action: Action, node: Node) -> str | None:
        """Why this cannot be done to the thought."""
        if self.accepted:
            return "An answer has been accepted."
        if node.refuted:
            return "The checker has ruled this thought out."
        if node.parent and node.parent.status is ThoughtStatus.PRUNED:
            return "This thought lies in a pruned branch. Revive that first."
        match action:
            case Action.ADD if node.finished:
                return "Nothing can follow an answer."
            case Action.ADD if node.status is ThoughtStatus.PRUNED:
                return "Nothing can follow a pruned thought. Revive it first."
            case Action.ACCEPT if node.parent is None or (self.tree.problem.exact and not node.finished):
                return "This thought is not a whole answer that the checker has confirmed."
            case Action.REVIVE | Action.PIN if not self._loose_ends(node):
                return _NOTHING_LEFT
        return None

    def read(self, parent: Node, text: str) -> Candidate:
        """A person's thought, if the search could go on with it. Raises Refused."""
        problem = self.tree.problem
        candidate = candidate_from(problem, parent, text)
        if fault := candidate.illegal or problem.refute(candidate.state):
            raise Refused(fault)
        if parent.depth + 1 >= self.max_depth and not problem.finished(candidate.state):
            raise Refused("At this depth only an answer can follow. End the thought with `Answer: …`.")
        return candidate

    def apply(self, steer: Steer) -> None:
        """Carry out the command. One that was stored without being checked may be refused, and its thought says so."""
        node = self.tree.find(steer.thought)
        try:
            if node is None:
                raise Refused(f"There is no thought {steer.thought}.")
            self.tree.show(node)
            # The level that was under way at the click may have followed the thought's line to its end.
            if (obstacle := self.obstacle(steer.action, node)) and obstacle != _NOTHING_LEFT:
                raise Refused(obstacle)
            match steer.action:
                case Action.PRUNE:
                    self._prune(node, steer.by)
                case Action.REVIVE | Action.PIN:
                    self._revive(node, steer)
                case Action.ADD:
                    self._add(node, steer)
                case Action.ACCEPT:
                    self.accepted, self.accepted_by = node, steer.by
                    self.tree.mark(node, ThoughtStatus.BEST, f"Accepted by {steer.by}.")
        except Refused as refusal:
            self.tree.note(node or self.tree.root, f"{steer.by}'s {steer.action} was not applied. {refusal}")

    def _prune(self, node: Node, by: str) -> None:
        self.has_pruned = True
        for each in node.branch():
            if each.status is not ThoughtStatus.PRUNED and not each.refuted:
                each.before_pruning = each.status, each.reason
                reason = f"Pruned by {by}." if each is node else f"In a branch that {by} pruned."
                self.tree.mark(each, ThoughtStatus.PRUNED, reason)

    def _loose_ends(self, node: Node) -> list[Node]:
        """Where the search could go on from, since a thought gets its children only once."""
        ends = (each for each in node.branch() if not (each.expanded and each.children) and not each.refuted)
        ends = (end for end in ends if ThoughtStatus.PRUNED is node.status or ThoughtStatus.PRUNED is not end.status)
        return [end for end in ends if end.finished or end.depth < self.max_depth]

    def _revive(self, node: Node, steer: Steer) -> None:
        pin = steer.action is Action.PIN
        reason = f"{'Pinned' if pin else 'Revived'} by {steer.by}."
        pruned = node.status is ThoughtStatus.PRUNED
        for each in node.branch() if pruned else ():
            if each.before_pruning:
                status, before = each.before_pruning
                each.before_pruning = None
                self.tree.mark(each, status, before)
                if status is ThoughtStatus.OPEN or each.waiting:
                    self._keep(each, before or reason)
        if not (ends := self._loose_ends(node)):
            self.tree.note(node, f"{reason} Its line has been followed to the end.")
            return
        end = max(ranked(ends), key=lambda each: each.status is ThoughtStatus.KEPT)
        end.pinned_by, end.expanded = steer.by if pin else end.pinned_by, False
        self._keep(end, reason)
        self.tree.mark(node, ThoughtStatus.KEPT, reason)

    def _add(self, parent: Node, steer: Steer) -> None:
        node = self.tree.add(parent, self.read(parent, steer.text))
        node.added_by = steer.by
        self.tree.show(node)
        self._keep(node, f"Added by {steer.by}.")

    def _keep(self, node: Node, reason: str) -> None:
        for above in node.path()[:-1]:
            if above.status is ThoughtStatus.CUT and above.expanded:
                self.tree.mark(above, ThoughtStatus.KEPT, reason)
        node.candidate = node.finished
        self.tree.mark(node, ThoughtStatus.KEPT, reason)
        self._opened.append(node)
