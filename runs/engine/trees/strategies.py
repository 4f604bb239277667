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
    level = [search.tree.root]
    while True:
        while (frontier := _frontier(search, level)) and search.room:
            level = await _next_level(search, frontier)
        if not await search.is_steered_at_the_end():
            return
        level = search.tree.nodes


def _frontier(search: Search, level: list[Node]) -> list[Node]:
    """The thoughts to expand, with those that people put forward first. Only theirs go on past a checked answer."""
    if search.steering.accepted:
        return []
    if search.problem.exact and search.answers():
        level = [node for node in level if node.pinned_by]
    return [node for node in dict.fromkeys(search.steering.opened() + level) if node.waiting]


async def _next_level(search: Search, frontier: list[Node]) -> list[Node]:
    level, beam = search.sift(await search.grow(frontier)), search.settings.beam
    for rank, node in enumerate(level, 1):
        place = _place(node, rank, len(level))
        if rank <= beam or node.pinned_by:
            search.tree.mark(
                node, KEPT, f"{place}, within the beam of {beam}." if len(level) > beam >= rank else f"{place}."
            )
        else:
            tie = " It tied with a thought that was proposed earlier." if node.merit == level[beam - 1].merit else ""
            search.cut(node, f"{place}, outside the beam of {beam}.{tie}", "beam")
    await search.listen(level_end=True)
    freed = sum(node.status is PRUNED for node in level[:beam])
    for node in [node for node in level[beam:] if node.status is CUT][:freed]:
        search.tree.mark(node, KEPT, "It takes the place of a pruned thought in the beam.")
    return level


async def dfs(search: Search) -> None:
    stack = [search.tree.root]
    while True:
        await _descend(search, stack)
        if not await search.is_steered_at_the_end():
            return
        stack += search.steering.opened()


async def _descend(search: Search, stack: list[Node]) -> None:
    """Work off the stack until an answer is on top of it."""
    while stack and not search.steering.accepted and not (stack[-1].status is KEPT and stack[-1].candidate):
        node = stack.pop()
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
