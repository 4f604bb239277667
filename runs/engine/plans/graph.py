"""The order that a plan's dependencies make. Safe on plans with cycles and unknown ids."""

from collections.abc import Iterable
from functools import cached_property
from heapq import heappop, heappush

from runs.engine.plans.schema import Plan


class Graph:
    def __init__(self, plan: Plan) -> None:
        self.needs = {s.id: [n for n in s.depends_on if n in plan.by_id] for s in plan.steps}
        self.needed_by: dict[int, list[int]] = {step: [] for step in self.needs}
        for step, needs in self.needs.items():
            for need in needs:
                self.needed_by[need].append(step)
        self._bit = {step: 1 << index for index, step in enumerate(self.needs)}

    @cached_property
    def order(self) -> list[int]:
        """Steps after their dependencies, and otherwise by id. Those in or behind a cycle are left out."""
        missing = {step: len(needs) for step, needs in self.needs.items()}
        order, ready = [], sorted(step for step, count in missing.items() if not count)
        while ready:
            order.append(step := heappop(ready))
            for later in self.needed_by[step]:
                missing[later] -= 1
                if not missing[later]:
                    heappush(ready, later)
        return order

    @cached_property
    def _ancestors(self) -> dict[int, int]:
        """Each step's ancestors as a bit set, which stays small for 1,000 steps."""
        found = dict.fromkeys(self.needs, 0)
        tangled = sorted(self.needs.keys() - set(self.order))
        for step in (*self.order, *tangled):
            for need in self.needs[step]:
                found[step] |= found[need] | self._bit[need]
        for middle in tangled:
            for step in tangled:
                if found[step] & self._bit[middle]:
                    found[step] |= found[middle]
        return found

    def is_before(self, earlier: int, later: int) -> bool:
        return bool(self._ancestors[later] & self._bit[earlier])

    def after(self, steps: Iterable[int]) -> list[int]:
        """The steps that depend on these steps, directly or not."""
        wanted = sum(self._bit[step] for step in set(steps))
        return [step for step, ancestors in self._ancestors.items() if ancestors & wanted]

    def levels(self) -> list[list[int]]:
        depth: dict[int, int] = {}
        for step in self.order:
            depth[step] = max((depth[need] + 1 for need in self.needs[step]), default=0)
        last = max(depth.values(), default=-1) + 1
        levels: dict[int, list[int]] = {}
        for step in self.needs:
            levels.setdefault(depth.get(step, last), []).append(step)
        return [levels[level] for level in sorted(levels)]
