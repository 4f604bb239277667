"""The line of the policy file that would allow what a finding says is on no list."""

import glob
import json
import re

from runs.engine.checks.findings import Code, Finding
from runs.engine.checks.planned import PlannedCall
from runs.engine.policy.schema import matching
from runs.engine.toolkit.paths import Access


def allowing_line(finding: Finding, call: PlannedCall) -> str:
    """The line with its table's header, or nothing if no entry would help, as for what a deny list names."""
    policy = call.scope.policy
    match finding.code:
        case Code.TOOL_NOT_ALLOWED:
            names = [call.tool.name] if finding.field == "tool" else call.tool.nested_tools(call.known)
            unlisted = [name for name in names if not matching([*policy.tools.allow, *policy.tools.deny], name)]
            return _line("tools", "allow", policy.tools.allow, [glob.escape(name) for name in unlisted])
        case Code.HOST_DENIED:
            hosts = [
                d.host for d in call.destinations if (f"args.{d.argument}", d.refusal) == (finding.field, "unlisted")
            ]
            return _line("network", "hosts", policy.network.hosts, hosts)
        case Code.PATH_DENIED:
            for access, listed in ((Access.WRITE, policy.paths.write), (Access.READ, policy.paths.read)):
                if line := _line("paths", access, listed, _unlisted_paths(finding.field, call, access)):
                    return line
    return ""


def _unlisted_paths(field: str, call: PlannedCall, access: Access) -> list[str]:
    """The unlisted paths of a field, each as a pattern that matches it alone."""
    return [
        "/" + re.sub(r"[*?\[\]]| $", r"\\\g<0>", verdict.path)
        for touch, verdict in call.paths
        if (f"args.{touch.argument}", touch.access, verdict.refusal) == (field, access, "unlisted")
    ]


def _line(table: str, key: str, listed: list[str], more: list[str]) -> str:
    # A JSON list of strings is a TOML one, but for this one control character.
    entries = json.dumps(list(dict.fromkeys([*listed, *more])), ensure_ascii=False).replace("\x7f", r"\u007f")
    return f"[{table}]\n{key} = {entries}" if more else ""
