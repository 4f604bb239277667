"""Reading the policy file. One that cannot be read blocks everything, and says at which line."""

import hashlib
import re
import tomllib
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from runs.engine.policy.positions import Key, line_of
from runs.engine.policy.schema import Policy
from runs.engine.text import NotText, decode, odd_space_hint
from runs.engine.values import JsonObject, place

DEFAULT_TEXT = Path(__file__).with_name("default.toml").read_text(encoding="utf-8")
_MOST_FAULTS = 5
_DEFAULTS = tomllib.loads(DEFAULT_TEXT)
# A new file allows commands in so many words. One that leaves `allow` out may have been written before there were any.
_DEFAULTS["tools"]["allow"].remove("run_command")


def _with_defaults(given: JsonObject) -> Policy:
    tables = {
        name: _DEFAULTS[name] | table
        for name, table in given.items()
        if isinstance(table, dict) and isinstance(_DEFAULTS.get(name), dict)
    }
    # [tools] must be given, so that a file which was emptied by accident does not pass for the default policy.
    others = {name: value for name, value in _DEFAULTS.items() if name != "tools"}
    return Policy.model_validate(others | given | tables)


_ALLOWS_NOTHING = _with_defaults(
    {"tools": {"allow": [], "deny": ["*"]}, "paths": {"read": [], "write": [], "deny": ["*"]}}
)


@dataclass(frozen=True)
class PolicyFile:
    text: str
    policy: Policy = _ALLOWS_NOTHING
    error: str | None = None
    name: str = "policy.toml"

    @cached_property
    def hash(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    def with_faults(self, faults: list[tuple[Key, str]]) -> "PolicyFile":
        """The same file as one that cannot be used. Each fault is the rest of a sentence that starts with its key."""
        said = "; ".join(
            f"`{place(key)}` {fault} (at line {line_of(key, self.text)})" if key else fault
            for key, fault in faults[:_MOST_FAULTS]
        )
        error = f"The policy file {self.name} cannot be used: {said}.{odd_space_hint(self.text)}"
        return replace(self, error=f"{error} Nothing runs until it is fixed.")


def load_policy(path: Path) -> PolicyFile:
    # Read every time: a file can change twice within one tick of its modification time.
    try:
        return _from_bytes(path.read_bytes(), path.name)
    except OSError as error:
        return PolicyFile("", error=f"The policy file {path} cannot be read: {error.strerror}.")


@lru_cache(maxsize=256)
def _from_bytes(data: bytes, name: str) -> PolicyFile:
    try:
        return parse_policy(decode(data).text, name)
    except NotText as error:
        return PolicyFile("", error=f"The policy file {name} {error}.")


def parse_policy(text: str = DEFAULT_TEXT, name: str = "policy.toml") -> PolicyFile:
    file = PolicyFile(text, name=name)
    try:
        return replace(file, policy=_with_defaults(tomllib.loads(text)))
    except ValidationError as error:
        return file.with_faults([_describe(details) for details in error.errors()])
    except (ValueError, RecursionError) as error:
        fault = str(error).replace("at end of document", f"at line {len(text.splitlines())}, its end")
        return file.with_faults([((), fault)])


def _describe(details: ErrorDetails) -> tuple[Key, str]:
    key = details["loc"]
    match details["type"]:
        case "missing" if key == ("tools",):
            return (), "it has no [tools] table"
        case "missing":
            fault = "is missing"
        case "extra_forbidden":
            fault = "is not a known key"
        case _:
            fault = re.sub(r"^(Value error, |Input )", "", details["msg"])
    return key, fault
