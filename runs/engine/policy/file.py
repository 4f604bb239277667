"""Reading the policy file. One that cannot be read blocks everything, and says at which line."""

import hashlib
import re
import tomllib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from runs.engine.policy.schema import Paths, Policy, Tools
from runs.engine.text import NotText, decode, odd_space_hint
from runs.engine.values import place

DEFAULT_TEXT = Path(__file__).with_name("default.toml").read_text(encoding="utf-8")
_ALLOWS_NOTHING = Policy(tools=Tools(allow=[], deny=["*"]), paths=Paths(read=[], write=[], deny=["*"]))


@dataclass(frozen=True)
class PolicyFile:
    text: str
    policy: Policy = _ALLOWS_NOTHING
    error: str | None = None

    @cached_property
    def hash(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()


def load_policy(path: Path) -> PolicyFile:
    # Read every time: a file can change twice within one tick of its modification time.
    try:
        return _from_bytes(path.read_bytes(), path.name)
    except OSError as error:
        return PolicyFile("", error=f"The policy file {path} cannot be read: {error.strerror}.")


@lru_cache(maxsize=8)
def _from_bytes(data: bytes, name: str) -> PolicyFile:
    try:
        return parse_policy(decode(data).text, name)
    except NotText as error:
        return PolicyFile("", error=f"The policy file {name} {error}.")


def parse_policy(text: str = DEFAULT_TEXT, name: str = "policy.toml") -> PolicyFile:
    try:
        return PolicyFile(text, Policy.model_validate(tomllib.loads(text)))
    except ValidationError as error:
        fault = "; ".join(_describe(details, text) for details in error.errors()[:5])
    except (ValueError, RecursionError) as error:
        fault = str(error).replace("at end of document", f"at line {len(text.splitlines())}, its end")
    message = f"The policy file {name} cannot be used: {fault}.{odd_space_hint(text)} Nothing runs until it is fixed."
    return PolicyFile(text, error=message)


def _describe(details: ErrorDetails, text: str) -> str:
    key = details["loc"]
    match details["type"]:
        case "missing" if key == ("tools",):
            return "it has no [tools] table"
        case "missing":
            fault = "is missing"
        case "extra_forbidden":
            fault = "is not a known key"
        case _:
            fault = re.sub(r"^(Value error, |Input )", "", details["msg"])
    return f"`{place(key)}` {fault} (at line {_line_of(key, text)})"


def _line_of(key: tuple[str | int, ...], text: str) -> int:
    """tomllib keeps no positions, so follow the key's parts down the text."""
    lines, found = text.splitlines(), 0
    for part, following in zip(key, (*key[1:], None), strict=True):
        if isinstance(part, str):
            pattern = re.compile(rf"""(^|[\[{{,.])\s*["']?{re.escape(part)}["']?\s*[=\].]""")
            hits = [n for n in range(found, len(lines)) if pattern.search(lines[n].split("#")[0])]
            repeat = following if isinstance(following, int) and part == "rules" else 0
            found = hits[min(repeat, len(hits) - 1)] if hits else found
    return found + 1
