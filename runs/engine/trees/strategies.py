"""The order in which thoughts are expanded."""

from runs.engine.toolkit.thoughts import ThoughtStatus
from runs.engine.trees.search import Search
from runs.engine.trees.tree import Node

KEPT, CUT, PRUNED = ThoughtStatus.KEPT, ThoughtStatus.CUT, ThoughtStatus.PRUNED


def _place(node: Node, rank: int, count: int) -> str:
    if node.pinned_by:
        return f"On the line that {node.pinned_by} pinned"
    unjudged = node.judgement.score is None and not node.judgement.verdict
    return f"Ranked {rank} of {count}{' with no score' if unjudged else ''}"


async def bfs(search: Search) -> None:
    frontier, beam = [search.tree.root], search.settings.beam
    while (frontier := [node for node in dict.fromkeys(frontier) if node.waiting]) and search.room:
        level = search.sift(await search.grow(frontier))
        for rank, node in enumerate(level, 1):
            place = _place(node, rank, len(level))
            if rank <= beam or node.pinned_by:
                search.tree.mark(
                    node, KEPT, f"{place}, within the beam of {beam}." if len(level) > beam >= rank else f"{place}."
                )
            else:
                tie = (
                    " It tied with a thought that was proposed earlier." if node.merit == level[beam - 1].merit else ""
                )
                search.cut(node, f"{place}, outside the beam of {beam}.{tie}", "beam")
        await search.listen(level_end=True)
        if search.steering.accepted or (search.problem.exact and search.answers()):
            return
        freed = sum(node.status is PRUNED for node in level[:beam])
        for node in [node for node in level[beam:] if node.status is CUT][:freed]:
            search.tree.mark(node, KEPT, "It takes the place of a pruned thought in the beam.")
        frontier = search.steering.opened() + level


async def dfs(search: Search) -> None:
    stack = [search.tree.root]
    while stack and not search.steering.accepted:
        node = stack.pop()
        if node.status is KEPT and node.candidate:
            return
        if not node.waiting or not search.room:
            continue
        children = search.sift(await search.grow([node]))
        for rank, child in enumerate(children, 1):
            search.tree.mark(child, KEPT, f"{_place(child, rank, len(children))}, and tried in that order.")
        stack += reversed(children)
        _backtrack(search, node)
        # With no model there are thousands of expansions, and only the first is worth stopping at.
        if search.settings.uses_model or node.parent is None:
            await search.listen(level_end=True)
        stack += search.steering.opened()


def _backtrack(search: Search, node: Node) -> None:
    while node.parent and node.expanded and node.status is KEPT:
        if any(child.status is KEPT for child in reversed(node.children)):
            return
        search.tree.mark(node, CUT, "Backtracked: nothing new that follows from it led to an answer.")
        node = node.parent


STRATEGIES = {"bfs": bfs, "dfs": dfs}
