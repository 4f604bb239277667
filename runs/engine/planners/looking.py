"""What a planner may read before it writes a plan."""

import asyncio

from runs.engine.planners.brief import Brief
from runs.engine.policy.schema import matching
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.scope import Scope
from runs.engine.toolkit.tool import Tool
from runs.engine.tools.conversation import READING_TOOLS, Call
from runs.engine.values import as_text

AGENTS_FILE = "AGENTS.md"


def look_tools(brief: Brief, scope: Scope) -> list[Tool]:
    """The tools that the planner may call: those of the reading tools that the policy lets run with no person."""
    policy = scope.policy
    if not brief.may_look or not policy.max_look_calls:
        return []
    names = (name for name in READING_TOOLS if policy.allows_tool(name) and not matching(policy.tools.confirm, name))
    return [scope.catalog[name] for name in names if name in scope.catalog]


async def agents_file(brief: Brief, scope: Scope, call: Call) -> str:
    """The project's notes for agents, if the planner may read them. The read is checked and recorded like any other."""
    if not await asyncio.to_thread(_has_agents_file, brief, scope):
        return ""
    try:
        return as_text((await call("agents-file", "read_file", {"path": AGENTS_FILE})).output)
    except ToolError:
        return ""


def _has_agents_file(brief: Brief, scope: Scope) -> bool:
    if not any(tool.name == "read_file" for tool in look_tools(brief, scope)):
        return False
    verdict = scope.workspace.rules.judge(AGENTS_FILE, Access.READ)
    return not verdict.refusal and scope.workspace.kind(verdict.path) == "file"
