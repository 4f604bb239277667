"""Everything that a plan is checked against and runs in."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TypeAlias

from runs.engine.plans.schema import Plan
from runs.engine.policy.file import PolicyFile
from runs.engine.policy.schema import Policy
from runs.engine.toolkit.changes import File
from runs.engine.toolkit.draft import Draft, Resources
from runs.engine.toolkit.empty_workspace import EmptyWorkspace
from runs.engine.toolkit.paths import PathRules
from runs.engine.toolkit.policy_names import unmatched_names
from runs.engine.toolkit.tool import Tool
from runs.engine.toolkit.workspace import Workspace
from runs.engine.values import MASK, place

Catalog: TypeAlias = Mapping[str, Tool]


@dataclass(frozen=True)
class Scope:
    policy_file: PolicyFile
    workspace: Workspace
    catalog: Catalog
    has_model: bool
    outages: Mapping[str, str] = field(default_factory=dict)  # why an MCP server's tools cannot be used, by its name
    external: Catalog = field(default_factory=dict)  # the tools of plans that run elsewhere
    external_error: str | None = None
    is_for_outside_agent: bool = False  # who carries the plan out, and asks before each call
    policy_notices: tuple[str, ...] = ()  # about the entries of the policy that have no effect
    mask: Callable[[str], str] = str  # hides the secrets that the installation knows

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

    def with_names_checked(self, also_known: Sequence[str], families: Sequence[str] = ()) -> "Scope":
        """The scope with a policy error or a notice for each name in the policy that matches no tool.

        Call it once all tools are in the catalog. `also_known` names tools that exist but may be left out of it.
        """
        if self.policy_file.error:
            return self
        tools = [*self.catalog.values(), *self.external.values()]
        found = list(unmatched_names(self.policy, tools, also_known, self.outages, families))
        # While the external tools cannot be read, any name could be one of theirs.
        errors = [(each.key, each.fault) for each in found if each.is_error and not self.external_error]
        return replace(
            self,
            policy_file=self.policy_file.with_faults(errors) if errors else self.policy_file,
            policy_notices=tuple(f"`{place(each.key)}` {each.fault}." for each in found),
        )

    @property
    def policy(self) -> Policy:
        return self.policy_file.policy

    def for_run(self, *, execute: bool) -> "Scope":
        """The scope for one run. A run that executes elsewhere also gets the external tools, whose names win."""
        if execute:
            return self
        policy_file = replace(self.policy_file, error=self.policy_file.error or self.external_error)
        return replace(self, policy_file=policy_file, catalog={**self.catalog, **self.external}, outages={})

    def on_draft(self, earlier: Mapping[str, File | None], resources: Resources | None = None) -> "Scope":
        """The scope of one step on a draft that has these changes so far."""
        if isinstance(self.workspace, EmptyWorkspace):
            return self
        return replace(self, workspace=Draft.over(self.workspace, earlier, resources))

    def with_paths_cached(self) -> "Scope":
        """A scope that judges each path only once, for one check or page. Never run a call in it: files may move."""
        rules = copy(self.workspace.rules)
        rules.judge = cache(self.workspace.rules.judge)  # type: ignore[method-assign]
        return replace(self, workspace=replace(self.workspace, rules=rules))

    def outage(self, tool: str) -> str | None:
        """Why the tool cannot be used just now, whatever the policy says."""
        if known := self.catalog.get(tool):  # by name, a server `git` would claim the tools of `git.work`
            of_servers = (self.outages.get(need.name) for need in known.needs({}) if need.kind == "server")
            return next(of_servers, None) or known.why_unavailable()
        return next((why for server, why in self.outages.items() if tool.startswith(f"{server}.")), None)

    def holds_secret(self, text: str) -> bool:
        return self.mask(text).count(MASK) > text.count(MASK)

    def has_side_effect(self, tool: str) -> bool:
        return tool in self.catalog and self.catalog[tool].side_effect

    def result_step(self, plan: Plan) -> int | None:
        if plan.result is not None:
            return plan.result
        reads = [step.id for step in plan.steps if not self.has_side_effect(step.tool)]
        return max(reads or plan.by_id, default=None)
