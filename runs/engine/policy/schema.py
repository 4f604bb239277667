"""What a policy file may say. What it leaves out is taken from default.toml."""

import posixpath
import re
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from runs.engine.policy.hosts import Hosts
from runs.engine.policy.patterns import Patterns
from runs.engine.schemas import schema_fault, unknown_keyword
from runs.engine.values import JsonObject, storable

LONGEST_COMMAND_SECONDS = 86_400


class Effect(StrEnum):
    """The effects that a finding can have, the strongest first."""

    DENY = "deny"
    OVERRIDE = "override"
    CONFIRM = "confirm"
    WARN = "warn"


def _valid_patterns(patterns: list[str]) -> list[str]:
    for pattern in patterns:
        # Git accepts these and matches nothing, which in `deny` would leave the files open.
        if re.search(r"^!?\.\.?/|\\[\w.]", pattern):
            raise ValueError(f"has `{pattern}`, which matches nothing: use `/` between folders, and no `./` or `../`")
        if re.search(r"^!?~/|^\s+\S", pattern):
            raise ValueError(f"has `{pattern}`, which matches nothing: start at the workspace, with no `~` or space")
        if re.search(r"(?<!\\)\{[^{}]*,[^{}]*\}", pattern):
            raise ValueError(f"has `{pattern}`, but a pattern cannot list choices in `{{a,b}}`: write one for each")
    Patterns(patterns)
    return patterns


def _valid_schema(schema: JsonObject) -> JsonObject:
    if storable(schema) != schema:
        raise ValueError("holds a date, a time, `inf` or `nan`, which JSON lacks. Put it in quotes")
    if fault := schema_fault(schema) or unknown_keyword(schema):
        raise ValueError(fault)
    return schema


def _valid_hosts(entries: list[str]) -> list[str]:
    Hosts(entries)
    return entries


def _valid_sources(sources: dict[str, str]) -> dict[str, str]:
    if taken := sources.keys() & {"web", "workspace"}:
        raise ValueError(f"has `{min(taken)}`, a name that `search` has for something else. Choose another")
    return sources


def _valid_folders(entries: list[str]) -> list[str]:
    for entry in entries:
        folder = posixpath.normpath(re.sub("^/+", "/", entry))
        if re.search(r"[\0*?]", entry) or folder == ".":
            raise ValueError(f"has `{entry}`, but takes the paths of folders, with no wildcard")
        if re.fullmatch(r"~|/|/(tmp|var/tmp|run|etc)|/(proc|dev|sys)(/.*)?", folder):
            raise ValueError(f"has `{entry}`, which would open the sandbox. Name just the folders that commands need")
    return entries


def _variable(name: str) -> str:
    # The value is left out of the message, since it is most likely the secret itself.
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("must be the name of an environment variable, such as TEAM_HOOK, and not its value")
    return name


Variable = Annotated[str, AfterValidator(_variable)]
PathPatterns = Annotated[list[str], AfterValidator(_valid_patterns)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Tools(_Table):
    allow: list[str]
    deny: list[str]
    read_only: list[str]
    confirm: list[str]
    no_confirm: list[str]
    path_args: dict[str, list[str]]
    external: str | None = None


class Paths(_Table):
    read: PathPatterns
    write: PathPatterns
    deny: PathPatterns
    allow_secrets: PathPatterns
    volatile: PathPatterns
    scratch: PathPatterns


class Commands(_Table):
    read: Annotated[list[str], AfterValidator(_valid_folders)]
    max_seconds: int = Field(ge=1, le=LONGEST_COMMAND_SECONDS)
    max_memory_mb: int = Field(ge=1, le=10**9)
    max_processes: int = Field(ge=1, le=10**6)
    max_output_mb: int = Field(ge=1, le=100)
    max_disk_mb: int = Field(ge=1, le=10**9)
    max_parallel: int = Field(ge=1, le=32)  # each takes one of the worker's threads


class Network(_Table):
    hosts: Annotated[list[str], AfterValidator(_valid_hosts)]
    web_search: bool


class Endpoint(_Table):
    url_env: Variable
    token_env: Variable | None = None


class Rule(_Table):
    name: str
    tool: str = "*"
    require: Annotated[JsonObject, AfterValidator(_valid_schema)]
    effect: Effect = Field(Effect.DENY, strict=False)
    message: str = ""


class Policy(_Table):
    max_steps: int = Field(ge=1)
    max_items: int = Field(ge=1)
    max_parallel: int = Field(ge=1)
    max_replans: int = Field(ge=0)
    preview: Literal["approvers", "everyone", "off"]
    max_look_calls: int = Field(ge=0)
    max_model_calls: int = Field(ge=0)
    max_tokens: int = Field(ge=0)
    max_cost_usd: float = Field(ge=0, le=1e9)
    approvals: int = Field(ge=1)
    self_approval: bool
    review_expires_hours: float = Field(gt=0, le=1e6)
    replans: Literal["review", "auto_if_read_only"]
    unlisted: Literal["override", "deny"]
    tools: Tools
    paths: Paths
    commands: Commands
    network: Network
    sources: Annotated[dict[str, str], AfterValidator(_valid_sources)]
    endpoints: dict[str, Endpoint]
    rules: list[Rule] = []

    def allows_tool(self, name: str) -> bool:
        return bool(matching(self.tools.allow, name)) and not matching(self.tools.deny, name)


def matching(globs: list[str], name: str) -> str | None:
    return next((glob for glob in globs if fnmatchcase(name, glob)), None)
