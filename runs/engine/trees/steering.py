"""What people can do to a running search."""

from runs.engine.toolkit.thoughts import Action, Steer, ThoughtStatus
from runs.engine.trees.generators import candidate_from
from runs.engine.trees.tree import Node, Tree, ranked


class _Refused(Exception):
    pass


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

    def apply(self, steer: Steer) -> None:
        known = 0 <= steer.thought < len(self.tree.nodes)
        node = self.tree.nodes[steer.thought] if known else self.tree.root
        self.tree.show(node)
        try:
            if not known:
                raise _Refused(f"there is no thought {steer.thought}")
            if self.accepted:
                raise _Refused("an answer had been accepted")
            if node.refuted:
                raise _Refused("the checker has ruled it out")
            if node.parent and node.parent.status is ThoughtStatus.PRUNED:
                raise _Refused("it lies in a pruned branch, which must be revived first")
            match steer.action:
                case Action.PRUNE:
                    self._prune(node, steer.by)
                case Action.REVIVE | Action.PIN:
                    self._revive(node, steer)
                case Action.ADD:
                    self._add(node, steer)
                case Action.ACCEPT:
                    self._accept(node, steer.by)
        except _Refused as refusal:
            self.tree.note(node, f"{steer.by}'s {steer.action} was not applied: {refusal}.")

    def _prune(self, node: Node, by: str) -> None:
        self.has_pruned = True
        for each in node.branch():
            if each.status is not ThoughtStatus.PRUNED and not each.refuted:
                each.before_pruning = each.status, each.reason
                reason = f"Pruned by {by}." if each is node else f"In a branch that {by} pruned."
                self.tree.mark(each, ThoughtStatus.PRUNED, reason)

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
        # A thought is expanded only once, so the search goes on from the best loose end below it.
        ends = [n for n in node.branch() if not (n.expanded or n.refuted or n.status is ThoughtStatus.PRUNED)]
        ends = [end for end in ends if end.finished or end.depth < self.max_depth]
        if ends:
            end = max(ranked(ends), key=lambda each: each.status is ThoughtStatus.KEPT)
            end.pinned_by = steer.by if pin else end.pinned_by
            self._keep(end, reason)
            self.tree.mark(node, ThoughtStatus.KEPT, reason)
        else:
            raise _Refused("nothing is left to try from here within `max_depth`")

    def _add(self, parent: Node, steer: Steer) -> None:
        if parent.finished or parent.status is ThoughtStatus.PRUNED:
            raise _Refused("nothing can follow an answer or a pruned thought")
        node = self.tree.add(parent, candidate_from(self.tree.problem, parent, steer.text))
        self.tree.show(node)
        if node.refuted:
            self.tree.note(node, f"Added by {steer.by}.")
        elif node.finished or node.depth < self.max_depth:
            self._keep(node, f"Added by {steer.by}.")
        else:
            self.tree.mark(node, ThoughtStatus.CUT, f"Added by {steer.by}, but at the depth limit with no answer.")

    def _accept(self, node: Node, by: str) -> None:
        if node.parent is None or (self.tree.problem.exact and not node.finished):
            raise _Refused("it is not a whole answer")
        self.accepted, self.accepted_by = node, by

    def _keep(self, node: Node, reason: str) -> None:
        for above in node.path()[:-1]:
            if above.status is ThoughtStatus.CUT and above.expanded:
                self.tree.mark(above, ThoughtStatus.KEPT, reason)
        node.candidate = node.finished
        self.tree.mark(node, ThoughtStatus.KEPT, reason)
        self._opened.append(node)
