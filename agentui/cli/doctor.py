"""`agentui doctor`: what preflight checks for one plan, checked for the whole installation."""

import argparse
import asyncio
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING

from django.urls import reverse

from agentui.cli.terminal import show
from agentui.config import Config, ConfigError, read_config
from agentui.server.bootstrap import database_faults, prepare, require_own_key
from runs.engine.llm.model import ModelError, Role, Usage
from runs.engine.llm.service import NO_WEB_SEARCH, Provider
from runs.engine.mcp.server_tools import Listing
from runs.engine.sandbox.sandbox import why_unavailable
from runs.engine.toolkit.git import has_git
from runs.engine.toolkit.scope import Scope
from runs.engine.values import counted
from runs.errors import Refusal

if TYPE_CHECKING:
    from runs.models import Project

_ROLES: tuple[Role, ...] = ("planner", "fast")


@dataclass(frozen=True)
class Check:
    subject: str
    detail: str
    fault: str | None = None


def main(argv: list[str]) -> int:
    argparse.ArgumentParser(
        prog="agentui doctor",
        description="Check the settings, the policy, the sandbox, the model, the MCP servers, the endpoints "
        "and single sign-on. "
        "Nothing is sent to an endpoint. A model on Bedrock, on Vertex AI or on a local server is asked for one token; "
        "no other model call is made.",
        epilog="Exit status: 0 all is well, 1 something is not, 2 the settings or the database cannot be used.",
    ).parse_args(argv)
    prepare()
    from runs import masking, projects  # needs the apps to be loaded, as do the imports below

    # What is checked is what `serve` would use if it were started from this shell.
    project, others = projects.described_by_settings(), [each for each in projects.in_use() if each.key]
    masking.cover([*projects.every_project(), project])
    faults = 0
    for check in _checks(project, others):
        faults += check.fault is not None
        line = f"{'FAIL' if check.fault else 'ok':<6}{check.subject}: {check.fault or check.detail}"
        show([masking.mask(line)], sys.stdout)
    print(f"\n{counted(faults, 'check')} failed." if faults else "\nAll is well.")
    return 1 if faults else 0


def _checks(default: "Project", others: list["Project"]) -> Iterator[Check]:
    from runs import projects

    config, scope = read_config(), projects.scope(default)
    yield from chain(_data(config), _workspace_and_policy(default, scope))
    for group in (_sandbox, _models, _limits):
        yield from group(config, scope)
    yield from chain(_servers(default, scope), _endpoints(scope), _notifications(), _sign_on(config))
    for project in others:
        scope = projects.scope(project)
        for check in chain(_workspace_and_policy(project, scope), _servers(project, scope), _endpoints(scope)):
            yield replace(check, subject=f"project {project.name}, {check.subject}")


def _data(config: Config) -> Iterator[Check]:
    try:
        with database_faults():
            require_own_key()
        yield Check("data", str(config.data))
    except ConfigError as error:
        yield Check("data", "", str(error))
    yield Check("git", "installed" if has_git() else "not installed, so listings and searches include what it ignores")


def _workspace_and_policy(project: "Project", scope: Scope) -> Iterator[Check]:
    from runs.actions.project_places import require_apart

    fault = None if project.workspace.is_dir() else f"{project.workspace} is not a folder."
    try:
        require_apart(project)
    except Refusal as refusal:
        fault = refusal.message
    yield Check("workspace", str(project.workspace), fault)
    yield Check("policy", str(project.policy), scope.policy_file.error)
    if not scope.policy_file.error:
        yield from (Check("policy", notice) for notice in scope.policy_notices)
    if scope.policy.tools.external:
        yield Check("external tools", f"{len(scope.external)} listed", scope.external_error)


def _sandbox(config: Config, scope: Scope) -> Iterator[Check]:
    # A missing sandbox is no fault: many machines cannot have one, and everything else works there.
    if reason := why_unavailable():
        yield Check("sandbox", f"none, so plans cannot run commands. {reason}")
    elif scope.policy.allows_tool("run_command"):
        yield Check("sandbox", "works")
    else:
        yield Check("sandbox", "works, but the policy does not allow `run_command` (tools.allow)")


def _models(config: Config, scope: Scope) -> Iterator[Check]:
    from runs import installation
    from runs.worker.model_calls import current_model

    try:
        prices = installation.prices()
    except ValueError as error:
        yield Check("prices", "", str(error))
        return
    if (model := current_model()) is None:
        fault = (
            "The policy allows web search, which needs ANTHROPIC_API_KEY." if scope.policy.network.web_search else None
        )
        yield Check("model", config.model_summary, fault)
        return
    if config.provider is not Provider.ANTHROPIC:
        missing = config.provider.missing_extra()
        yield Check("provider", f"{config.place_of_model}, waited for up to {config.model_timeout:,g} seconds", missing)
        if missing:
            return
    if scope.policy.network.web_search and not config.provider.searches_the_web:
        yield Check("web search", "", f"{NO_WEB_SEARCH} Set network.web_search to false in the policy.")

    async def look_up(role: Role) -> Check:
        name = model.name(role)
        try:
            await model.look_up(role)
        except ModelError as error:
            return Check(f"model {name}", "", str(error))
        cost, own_prices = prices.cost(name, Usage(input_tokens=1, output_tokens=1)), config.data / "prices.toml"
        if cost is None:
            return Check(f"model {name}", f"known, but budgeted at the highest known price until {own_prices} names it")
        return Check(f"model {name}", "known" if cost else f"known, and counted as free (prices go in {own_prices})")

    async def look_up_all() -> list[Check]:
        return [await look_up(role) for role in {model.name(role): role for role in _ROLES}.values()]

    yield from asyncio.run(look_up_all())


def _limits(config: Config, scope: Scope) -> Iterator[Check]:
    from runs.state.limits import DailyBudget
    from runs.state.pause import are_all_paused

    budget = DailyBudget.today()
    yield Check("daily budget", budget.summary, budget.why_used_up())
    if are_all_paused():
        yield Check("pause", "all runs are paused, until `agentui resume`")
    yield Check("unfinished runs", f"at most {config.max_unfinished_runs:,} for each person")


def _servers(project: "Project", scope: Scope) -> Iterator[Check]:
    from runs import projects
    from runs.worker.mcp_servers import list_once

    file = projects.server_file(project)
    if project.mcp:
        yield Check("MCP file", str(project.mcp), file.error)

    async def list_all() -> list[Listing]:
        # The lists are not stored: this shell may lack variables that the server has, and must not mark its tools as
        # down.
        return await asyncio.gather(*map(list_once, file.servers))

    listed = list(zip(file.servers, asyncio.run(list_all()), strict=True))
    for server, listing in listed:
        tools, faults = listing.offered(server, scope.policy)
        allowed = sum(scope.policy.allows_tool(tool.name) for tool in tools)
        detail = f"{counted(len(tools), 'tool')}, of which the policy allows {allowed}"
        yield Check(f"MCP server {server.name}", detail, listing.error or " ".join(faults) or None)
    # A server that no worker has asked yet can show that a name in the policy is wrong.
    if not scope.policy_file.error and (
        error := projects.new_scope(project, scope.policy_file, listed).policy_file.error
    ):
        yield Check("policy", "", error)


def _endpoints(scope: Scope) -> Iterator[Check]:
    from runs.web.presenters.tools import endpoints
    from runs.worker.preflight import endpoint_fault

    for name, host, refusal in endpoints(scope.policy):
        fault = refusal or asyncio.run(endpoint_fault(name, scope.policy))
        yield Check(f"endpoint {name}", f"{host} takes connections", fault)


def _sign_on(config: Config) -> Iterator[Check]:
    if config.sign_on:
        from runs.web.views.openid import fault_of_provider

        detail = f"{config.sign_on.issuer} answers. It must allow {config.public_url}{reverse('sign_on_return')}"
        yield Check("single sign-on", detail, fault_of_provider(config.sign_on))


def _notifications() -> Iterator[Check]:
    from runs.notifications.sending import every_address, notification_faults

    count, faults = len(every_address()), notification_faults()
    if count or faults:
        yield Check("notifications", f"{count} set up, and not tried", " ".join(faults) or None)
