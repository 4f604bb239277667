"""What both strategies share: growing the tree, listening to people, and naming the result."""

import asyncio
from collections import Counter
from typing import Any, Literal

from pydantic import BaseModel

from runs.engine.llm.prompting import together
from runs.engine.toolkit.thoughts import Action, Steer, ThoughtStatus
from runs.engine.toolkit.tool import ToolContext
from runs.engine.trees.generators import Generator, Offspring
from runs.engine.trees.judges import Judge
from runs.engine.trees.problem import SearchProblem
from runs.engine.trees.settings import Settings
from runs.engine.trees.steering import TreeSteering
from runs.engine.trees.tree import MOST_RECORDED, Node, Tree, ranked
from runs.engine.values import Json

_BATCH = 300


class Result(BaseModel):
    outcome: Literal["solved", "impossible", "not_found"]
    answer: Json  # where there is none, why not
    verified: bool = False
    path: list[str] = []


class Search:
    def __init__(
        self,
        problem: SearchProblem[Any, Any],
        settings: Settings,
        generate: Generator,
        judge: Judge,
        context: ToolContext | None,
    ) -> None:
        """With no context, nobody watches or steers."""
        self.problem, self.settings, self.context = problem, settings, context
        self.generate, self.judge = generate, judge
        self.tree = Tree(problem)
        self.steering = TreeSteering(self.tree, settings.max_depth)
        self.room = settings.max_thoughts
        self.gaps: dict[str, None] = {}  # why part of the space was not covered
        self._point = self._reported = 0
        if not self.tree.root.refuted:
            self.tree.mark(self.tree.root, ThoughtStatus.KEPT, "The problem.")

    async def report(self) -> None:
        if self.context and (changes := self.tree.changes()):
            await self.context.think(changes)

    async def listen(self, *, level_end: bool, is_last: bool = False) -> list[Steer]:
        """Carry out what people have asked for, and return it."""
        if self.context is None:
            return []
        await self.report()
        steers = await self.context.steering(self._point, level_end=level_end, is_last=is_last)
        self._point, self._reported = self._point + 1, len(self.tree.nodes)
        for steer in steers:
            self.steering.apply(steer)
        # What a person puts forward gets its children, even if `max_thoughts` has been reached.
        children = min(self.settings.breadth, max(self.problem.widths(), default=self.settings.breadth))
        self.room = max(self.room, children * sum(steer.action is not Action.PRUNE for steer in steers))
        await self.report()
        await self._judge_added([node for node in self.tree.nodes[self._reported :] if node.candidate])
        await asyncio.sleep(0)
        return steers

    async def is_steered_at_the_end(self) -> bool:
        """Listen once more. If nobody has asked for anything, the search is over, and later commands are refused."""
        steers = [] if self.steering.accepted else await self.listen(level_end=False, is_last=True)
        return bool(steers) and not self.steering.accepted

    async def _judge_added(self, answers: list[Node]) -> None:
        """People's answers are judged as the model's are. A vote needs their rivals too."""
        if not answers or self.problem.exact or self.steering.accepted:
            return
        judged = self.answers() if self.settings.evaluate == "vote" else answers
        for node, judgement in zip(judged, await self.judge(judged), strict=True):
            node.judgement = judgement
            self.tree.mark(node, node.status, node.reason)
            if judgement.hopeless and not node.pinned_by:
                node.candidate = False
                self.cut(node, f"{node.reason} The judge holds this answer to be wrong.", "evaluate")
        await self.report()

    async def grow(self, parents: list[Node]) -> list[Node]:
        """The children that the checker lets through, judged, in the order proposed."""
        if self.settings.uses_model:
            await self.report()
        children = await (self._list(parents) if self.settings.generate == "enumerate" else self._write(parents))
        children = [child for child in children if child.status is ThoughtStatus.OPEN]
        if self.settings.uses_model:
            await self.report()
        unjudged = [child for child in children if child.judgement.score is None]
        for child, judgement in zip(unjudged, await self.judge(unjudged), strict=True):
            child.judgement = judgement
        for child in children:
            child.candidate = child.finished and not (child.judgement.hopeless or self.too_low(child))
        return children

    async def _list(self, parents: list[Node]) -> list[Node]:
        children = []
        for parent in parents:
            if not self.settings.uses_model and len(self.tree.nodes) - self._reported >= _BATCH:
                await self.listen(level_end=False)
            if parent.waiting and self.room and not self.steering.accepted:
                offspring = await self.generate(parent, min(self.settings.breadth, self.room))
                self.room -= len(offspring.candidates)
                children += self._adopt(parent, offspring)
        return children

    async def _write(self, parents: list[Node]) -> list[Node]:
        # Thoughts count as they are asked for, so that duplicates and failures cannot raise the number of calls.
        shares = []
        for parent in parents:
            if share := min(self.settings.breadth, self.room):
                self.room -= share
                shares.append((parent, share))
        made = await together(self.generate(parent, share) for parent, share in shares)
        return [child for (parent, _), each in zip(shares, made, strict=True) for child in self._adopt(parent, each)]

    def _adopt(self, parent: Node, offspring: Offspring) -> list[Node]:
        parent.expanded = True
        if offspring.failure:
            self.tree.note(parent, offspring.failure)
            self.gaps[offspring.failure] = None
        elif not offspring.whole and self.room:
            self.gaps["Only some of the possible thoughts were made (`breadth`)."] = None
        elif not offspring.whole:
            self._ran_out()
        return [self.tree.add(parent, candidate) for candidate in offspring.candidates]

    def _ran_out(self) -> None:
        self.gaps[f"It reached `max_thoughts` ({self.settings.max_thoughts:,})."] = None

    def too_low(self, node: Node) -> bool:
        return node.judgement.score is not None and node.judgement.score < self.settings.threshold

    def cut(self, node: Node, reason: str, setting: str) -> None:
        """Cut a node because of a setting. Unlike a cut by the checker, this may lose an answer, so it is noted."""
        self.tree.mark(node, ThoughtStatus.CUT, reason)
        self.gaps[f"Branches were cut by `{setting}`."] = None

    def sift(self, children: list[Node]) -> list[Node]:
        """Cuts what cannot go on, and ranks the rest. A pin passes to the best child."""
        passed, heirs = [], set()
        for node in ranked(children):
            if not node.finished and node.depth >= self.settings.max_depth:
                self.cut(node, "At the depth limit, with no answer.", "max_depth")
            elif node.finished and node.judgement.hopeless:
                self.cut(node, "The judge holds this answer to be wrong.", "evaluate")
            elif node.parent and node.parent.pinned_by and node.parent not in heirs:
                heirs.add(node.parent)
                node.pinned_by, node.candidate = node.parent.pinned_by, node.finished
                passed.append(node)
            elif self.too_low(node):
                self.cut(node, f"Its score is below the threshold of {self.settings.threshold:g}.", "threshold")
            else:
                passed.append(node)
        return passed

    def answers(self) -> list[Node]:
        return [node for node in self.tree.nodes if node.candidate and node.status is not ThoughtStatus.PRUNED]

    def _best(self) -> tuple[Node | None, str]:
        if self.steering.accepted:
            return self.steering.accepted, f"Accepted by {self.steering.accepted_by}."
        if not (answers := ranked(self.answers())):
            return None, ""
        if self.problem.exact:
            chosen = max(answers, key=lambda node: (bool(node.pinned_by), bool(node.added_by)))
            return chosen, "The checker confirms this answer."
        counts = Counter(self.problem.key(node.state) for node in answers)

        def standing(node: Node) -> tuple[bool, int, float, bool]:
            return bool(node.pinned_by), counts[self.problem.key(node.state)], node.merit, bool(node.added_by)

        best = max(answers, key=standing)
        if best.pinned_by:
            return best, f"The answer of the line that {best.pinned_by} pinned."
        if (count := counts[self.problem.key(best.state)]) > 1:
            return best, f"{count} of {len(answers)} answers agree on this."
        return best, "No answer was judged better."

    async def conclude(self) -> Result:
        tree, (best, reason) = self.tree, self._best()
        for node in tree.nodes:
            if node.waiting or node.status is ThoughtStatus.OPEN:
                tree.mark(node, ThoughtStatus.CUT, f"Not explored: {'an answer' if best else 'the limit'} came first.")
                self._ran_out()
            elif node.added_by and node.candidate and node.status is ThoughtStatus.KEPT and node is not best:
                tree.note(node, "Another answer came out ahead.")
        if best:
            reason = f"Added by {best.added_by}. {reason}" if best.added_by else reason
            tree.show(best)
            for node in (tree.root, *best.path()):
                earlier = node.reason if node.status is ThoughtStatus.KEPT else ""
                tree.mark(node, ThoughtStatus.BEST, reason if node is best else earlier or "It leads to the answer.")
        if len(tree.nodes) > MOST_RECORDED:
            tree.note(tree.root, f"Of {len(tree.nodes):,} thoughts, the first {MOST_RECORDED:,} are shown.")
        await self.report()

        if best:
            answer, path = self.problem.answer(best.state), [node.text for node in best.path()]
            return Result(outcome="solved", answer=answer, verified=self.problem.exact, path=path)
        if self.steering.has_pruned:
            self.gaps["A person pruned a branch."] = None
        if self.gaps or not self.problem.exact:
            return Result(outcome="not_found", answer=" ".join(self.gaps))
        blocks = self.problem.refute(tree.root.state) or self.problem.obstacle()
        return Result(outcome="impossible", answer=blocks, verified=True)
