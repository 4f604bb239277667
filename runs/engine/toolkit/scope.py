"""Everything that a plan is checked against and runs in."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from runs.engine.plans.schema import Plan
from runs.engine.policy.file import PolicyFile
from runs.engine.policy.schema import Policy
from runs.engine.toolkit.paths import PathRules
from runs.engine.toolkit.tool import Tool
from runs.engine.toolkit.workspace import Workspace

Catalog: TypeAlias = Mapping[str, Tool]


@dataclass(frozen=True)
class Scope:
    policy_file: PolicyFile
    workspace: Workspace
    catalog: Catalog
    has_model: bool

    @classmethod
    def of(
        cls,
        policy_file: PolicyFile,
        root: Path,
        tools: Iterable[Tool],
        *,
        protected: Iterable[Path] = (),
        has_model: bool = False,
    ) -> "Scope":
        workspace = Workspace(PathRules(root, policy_file.policy.paths, protected))
        return cls(policy_file, workspace, {tool.name: tool for tool in tools}, has_model)

    @property
    def policy(self) -> Policy:
        return self.policy_file.policy

    def has_side_effect(self, tool: str) -> bool:
        return tool in self.catalog and self.catalog[tool].side_effect

    def result_step(self, plan: Plan) -> int | None:
        if plan.result is not None:
            return plan.result
        reads = [step.id for step in plan.steps if not self.has_side_effect(step.tool)]
        return max(reads or plan.by_id, default=None)
