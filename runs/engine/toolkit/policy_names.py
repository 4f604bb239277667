"""The names of tools, arguments and files in a policy that match nothing, so that their entries have no effect.

Such a name is an error only where it is surely a mistake. A policy may well name a tool that is not there today:
one whose server is down or switched off, or one that it denies in case it is ever added.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import regex

from runs.engine.deadline import check_time
from runs.engine.policy.patterns import Patterns
from runs.engine.policy.positions import Key
from runs.engine.policy.schema import Paths, Policy, matching
from runs.engine.schemas import hint
from runs.engine.toolkit.tool import Tool
from runs.engine.values import Json, shorten

_WILDCARD = re.compile(r"[*?\[]")
_LONGEST_NAME = 200
_AGENTS_MCP_TOOL = re.compile(r"mcp__(\S+__\S+|\S*\*)")  # only an outside agent knows which of these it has


@dataclass(frozen=True)
class UnmatchedName:
    key: Key
    fault: str  # the rest of a sentence that starts with the key
    is_error: bool


def unmatched_names(
    policy: Policy,
    tools: Sequence[Tool],
    also_known: Sequence[str],
    outages: Mapping[str, str],
    families: Sequence[str] = (),
) -> Iterator[UnmatchedName]:
    """Find the policy's names that match nothing. `outages` has the MCP servers that are down."""
    known = _Known(tools, also_known, outages)
    lists = {
        "allow": policy.tools.allow,
        "deny": policy.tools.deny,
        "confirm": policy.tools.confirm,
        "no_confirm": policy.tools.no_confirm,
        "read_only": policy.tools.read_only,
    }
    for name, entries in lists.items():
        for index, entry in enumerate(entries):
            if entry in families and name in ("allow", "deny", "confirm"):
                continue
            yield from known.check_tool(("tools", name, index), entry, entries, restricts=name in ("deny", "confirm"))
    for entry, arguments in policy.tools.path_args.items():
        key = ("tools", "path_args", entry)
        yield from known.check_tool(key, entry, _beside(entry, policy.tools.path_args), restricts=True)
        yield from known.check_arguments(key, entry, arguments)
    for index, rule in enumerate(policy.rules):
        others = _beside(rule.tool, (each.tool for each in policy.rules))
        yield from known.check_tool(("rules", index, "tool"), rule.tool, others, restricts=True)
        yield from known.check_arguments(("rules", index, "require"), rule.tool, [*_arguments_in(rule.require)])
    yield from _allowed_secrets_still_denied(policy.paths)


def _beside(entry: str, entries: Iterable[str]) -> list[str]:
    """The entries which show that an agent's name for an MCP tool is meant, by naming our own server's tool as well."""
    return [each for each in entries if "." in each] if _AGENTS_MCP_TOOL.fullmatch(entry) else []


def _allowed_secrets_still_denied(paths: Paths) -> Iterator[UnmatchedName]:
    deny = Patterns(paths.deny, ignore_case=True)
    for index, entry in enumerate(paths.allow_secrets):
        if check_time() and not entry.startswith("!") and (pattern := deny.match(entry, or_folder=True)):
            fault = f"has `{shorten(entry)}`, which stays denied while `paths.deny` has `{shorten(pattern)}`"
            yield UnmatchedName(("paths", "allow_secrets", index), fault, is_error=False)


@dataclass(frozen=True)
class _Known:
    tools: Sequence[Tool]
    also_known: Sequence[str]
    outages: Mapping[str, str]

    def check_tool(self, key: Key, entry: str, same_list: list[str], *, restricts: bool) -> Iterator[UnmatchedName]:
        check_time()
        if self._matching(entry) or any(matching([entry], name) for name in self.also_known):
            return
        fault = f"has `{shorten(entry)}`, which matches no tool"
        if server := self._server_down(entry):
            yield UnmatchedName(key, f"{fault} until the MCP server `{server}` answers", is_error=False)
        elif meant := next(self._meant_by(entry), None):
            tool, spelling = meant
            # Someone else can rename an MCP tool. That stops all runs only if it would lift a restriction.
            matters = restricts or tool.fingerprint is None
            is_error = matters and not matching(same_list, tool.name) and not self._server_down(tool.name)
            if not (_AGENTS_MCP_TOOL.fullmatch(entry) and matching(same_list, tool.name)):
                yield UnmatchedName(key, f"{fault} (did you mean `{spelling}`?)", is_error)
        elif not _AGENTS_MCP_TOOL.fullmatch(entry):
            yield UnmatchedName(key, fault + hint(entry, (tool.name for tool in self.tools)), is_error=False)

    def check_arguments(self, key: Key, entry: str, names: list[str]) -> Iterator[UnmatchedName]:
        tools = self._matching(entry)
        # A tool that does not describe its arguments may take any.
        if self._server_down(entry) or not any("properties" in tool.input_schema for tool in tools):
            return
        taken = [name for tool in tools for name in _arguments_in(tool.input_schema)]
        # An entry such as `*` also stands for the tools of servers that are not there today.
        is_all_known = not _WILDCARD.search(entry.partition(".")[0])
        is_fixed = all(map(_has_fixed_arguments, tools))
        for name in dict.fromkeys(names):
            if check_time() and name not in taken:
                meant = next((each for each in taken if each not in names and _is_typo(name, each)), None)
                nearest = f" (did you mean `{meant}`?)" if meant else hint(name, taken)
                fault = f"has `{shorten(name)}`, which is not an argument of `{shorten(entry)}`{nearest}"
                yield UnmatchedName(key, fault, is_all_known and (is_fixed or meant is not None))

    def _matching(self, entry: str) -> list[Tool]:
        return [tool for tool in self.tools if matching([entry], tool.name)]

    def _server_down(self, entry: str) -> str | None:
        return next((server for server in self.outages if entry.startswith(f"{server}.")), None)

    def _meant_by(self, entry: str) -> Iterator[tuple[Tool, str]]:
        """The tools that a mistyped entry surely means, the likeliest first, each with the correct entry."""
        plain = _plain(entry.removeprefix("mcp__"))  # some agents write `git.log` as `mcp__git__log`
        parts = re.split(r"[\s,;|{}]+", entry)  # several names in one pair of quotes
        yield from ((tool, tool.name) for tool in self.tools if _plain(tool.name) == plain or tool.name in parts)
        for tool in self.tools:
            server, _, own_name = tool.name.rpartition(".")
            if server and entry == server:
                yield tool, f"{server}.*"
            elif (
                entry == own_name
                or matching([_folded(entry)], _folded(tool.name))
                # Servers can have names as alike as `db` and `dbs`, so only the tool's own name may be off.
                or (entry.rpartition(".")[0] == server and _is_typo(entry, tool.name))
            ):
                yield tool, tool.name


def _has_fixed_arguments(tool: Tool) -> bool:
    return tool.fingerprint is None and tool.input_schema.get("additionalProperties") is False


def _folded(name: str) -> str:
    """In lower case, and with ordinary letters for those that an East Asian keyboard types at full width."""
    return unicodedata.normalize("NFKC", name).casefold().strip()


def _plain(name: str) -> str:
    return re.sub(r"[^\w*?]|_", "", _folded(name))


def _is_typo(typed: str, name: str) -> bool:
    """Whether they differ only in letter case and punctuation, and by one letter or the order of the letters."""
    typed, name = _plain(typed), _plain(name)
    if len(name) > _LONGEST_NAME or _WILDCARD.search(typed) or re.findall(r"\d", typed) != re.findall(r"\d", name):
        return False
    return sorted(typed) == sorted(name) or bool(regex.fullmatch(f"(?:{regex.escape(name)}){{e<=1}}", typed))


def _arguments_in(schema: Json) -> Iterator[str]:
    """The names that a valid JSON Schema speaks of in the object that it is applied to, and not in its parts."""
    if not isinstance(schema, dict):
        return
    for keyword in ("properties", "required", "dependentRequired", "dependentSchemas"):
        yield from schema.get(keyword, ())
    alternatives = (part for keyword in ("allOf", "anyOf", "oneOf") for part in schema.get(keyword, ()))
    for part in (*alternatives, *map(schema.get, ("not", "if", "then", "else"))):
        yield from _arguments_in(part)
