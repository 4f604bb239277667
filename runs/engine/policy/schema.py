"""What a policy file may say. What it leaves out is taken from default.toml."""

import posixpath
import re
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import cached_property
from operator import not_
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from runs.engine.policy.groups import FORM_OF_NAME, is_group_name
from runs.engine.policy.hosts import Hosts
from runs.engine.policy.patterns import Patterns
from runs.engine.schemas import schema_fault, unknown_keyword
from runs.engine.values import JsonObject, storable

LONGEST_COMMAND_SECONDS = 86_400


class Effect(StrEnum):
    """The effects that a finding can have, the strongest first."""

    DENY = "deny"
    OVERRIDE = "override"
    APPROVAL = "approval"  # from a member of a group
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


def _valid_group(name: str) -> str:
    if not is_group_name(name):
        raise ValueError(f"must be the name of one group, which {FORM_OF_NAME}")
    return name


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
    require: Annotated[JsonObject, AfterValidator(_valid_schema)] = {}
    effect: Effect = Field(Effect.DENY, strict=False)
    message: str = ""
    # With a group, the rule asks for its approval: of changes to `writes`, of calls that break `require`, or of all.
    approvers: Annotated[str, AfterValidator(_valid_group)] = Field("", exclude_if=not_)
    writes: PathPatterns = Field([], exclude_if=not_)

    @model_validator(mode="before")
    @classmethod
    def _with_effect_of_approvers(cls, given: object) -> object:
        return {"effect": Effect.APPROVAL} | given if isinstance(given, dict) and "approvers" in given else given

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        given = self.model_fields_set
        if self.approvers and self.effect is not Effect.APPROVAL:
            raise ValueError("has both `approvers` and `effect`. Leave one out, or write a rule for each")
        if not self.approvers and ("writes" in given or self.effect is Effect.APPROVAL):
            raise ValueError('needs `approvers`, the group that must approve, as in `approvers = "platform"`')
        if not self.approvers and "require" not in given:
            raise ValueError("needs `require`, or `approvers` to ask for the approval of a group")
        if {"writes", "require"} <= given:
            raise ValueError("has both `writes` and `require`. Write a rule for each")
        if "writes" in given and not any(self.writes):
            raise ValueError('has no pattern in `writes`. Name the files, as in `writes = ["infra/"]`')
        return self

    @cached_property
    def _written(self) -> Patterns:
        return Patterns(self.writes, ignore_case=True)

    def pattern_for(self, path: str) -> str | None:
        """The pattern of `writes` that covers this file or folder. As in `paths.deny`, letter case does not count."""
        return self._written.match(path, or_folder=True)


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
    result_expires_minutes: float = Field(gt=0, le=1e6)
    replans: Literal["review", "auto_if_read_only"]
    unlisted: Literal["override", "deny"]
    tools: Tools
    paths: Paths
    commands: Commands
    network: Network
    sources: Annotated[dict[str, str], AfterValidator(_valid_sources)]
    endpoints: dict[str, Endpoint]
    rules: list[Rule] = []

    @property
    def treats_approvers_alike(self) -> bool:
        """Whether any one person who may decide can approve anything."""
        return self.approvals == 1 and self.self_approval and not any(rule.approvers for rule in self.rules)

    def allows_tool(self, name: str) -> bool:
        return bool(matching(self.tools.allow, name)) and not matching(self.tools.deny, name)


def matching(globs: list[str], name: str) -> str | None:
    return next((glob for glob in globs if fnmatchcase(name, glob)), None)
