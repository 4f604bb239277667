"""`agentui check`: needs no database and no data folder, so it loads no Django."""

import argparse
import json
import sys
from pathlib import Path

from agentui.cli.terminal import plan_in, read_file, show
from agentui.config import ConfigError, read_config
from runs.engine.checks.findings import Report
from runs.engine.checks.plan import check_plan
from runs.engine.mcp.listed_tools import external_file, read_listing
from runs.engine.mcp.server_tools import Listings
from runs.engine.mcp.servers import load_servers
from runs.engine.plans.schema import Plan
from runs.engine.policy.file import load_policy, parse_policy
from runs.engine.policy.schema import Effect
from runs.engine.toolkit.scope import Scope
from runs.engine.tools.assemble import assemble_scope
from runs.engine.values import counted


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="agentui check",
        description="Check a plan against a policy.",
        epilog="Exit status: 0 approvable, 1 blocked, 2 unreadable.",
    )
    parser.add_argument("plan", metavar="PLAN", help="a JSON or YAML file, or - for standard input")
    parser.add_argument("--policy", type=Path, metavar="F", help="default: the built-in policy")
    parser.add_argument("--workspace", type=Path, default=Path(), metavar="DIR", help="default: this folder")
    parser.add_argument("--tools", type=Path, metavar="F", help="more tools, as a saved MCP tools/list reply")
    parser.add_argument("--json", action="store_true", help='print {"plan", "findings"}')
    options = parser.parse_args(argv)
    scope = _scope(options)
    plan = plan_in(options.plan)
    if scope.policy_notices and not scope.policy_file.error:
        show([f"In the policy, {notice}" for notice in scope.policy_notices], sys.stderr)
    report = check_plan(plan, scope)
    if options.json:
        findings = [finding.model_dump(mode="json") for finding in report.findings]
        print(json.dumps({"plan": plan.data(), "findings": findings}, indent=2))
    else:
        show(_in_words(plan, report), sys.stdout)
    return 1 if report.blocked else 0


def _scope(options: argparse.Namespace) -> Scope:
    if not options.workspace.is_dir():
        raise ConfigError(f"The workspace {options.workspace} is not a folder.")
    config = read_config()
    policy_file = load_policy(options.policy) if options.policy else parse_policy()
    try:
        listed = read_listing(read_file(options.tools), policy_file.policy) if options.tools else []
    except ValueError as error:
        raise ConfigError(f"{options.tools} cannot be used: {error}") from None
    # No MCP server is started: its tools are those that a worker last listed, if one has.
    servers, listings = load_servers(config.mcp, config.workspace), Listings(config.data / "mcp")
    scope = assemble_scope(
        policy_file,
        options.workspace,
        [(server, listings.read(server)) for server in servers.servers],
        external_file(policy_file.policy, options.policy or Path()),
        protected=[*config.protected, *servers.env_files, *filter(None, [config.policy, config.mcp, options.policy])],
        has_model=config.service is not None,
        more_external=listed,
    )
    if scope.external_error:
        raise ConfigError(scope.external_error)
    return scope.for_run(execute=False)


def _in_words(plan: Plan, report: Report) -> list[str]:
    lines = (plan.explanation or "").splitlines()
    lines += [f"Left out: {sentence}" for sentence in plan.left_out]
    lines += [f"{f.where}: {f.effect} ({f.code}): {f.message}" for f in report.findings]
    if report.having(Effect.DENY):
        lines.append("Blocked.")
    elif report.blocked:
        lines.append("Blocked, unless an admin overrides it.")
    else:
        lines.append(f"Approvable: {counted(len(plan.steps), 'step')}.")
    return lines
