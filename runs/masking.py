"""Keeping the secrets that this installation knows out of all that is stored or shown."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, urlsplit

from django.conf import settings
from rapidfuzz.distance import Prefix

from runs.engine.mcp.servers import load_servers
from runs.engine.policy.file import load_policy
from runs.engine.text import repair
from runs.engine.values import MASK, dumps
from runs.models import Project

# A secret of this length is masked wherever it stands.
_LONG = 12
# A shorter one is masked where it stands by itself, unless it could as well be ordinary text.
_SHORTEST = 6
_ORDINARY = re.compile(r"[^\W\d_]+|[\d.]+[a-z]{0,2}|[^\W_]+([-_./: ][^\W_]+)+")  # postgres, 3600s, us-east-1
# Only their hashes are kept, so API tokens are known by their form.
_TOKEN = re.compile(r"aui_(?:agent_)?[A-Za-z0-9_-]{43}")
_TOKEN_BEGUN, _TOKEN_LENGTH = re.compile(r"(a|au|aui|aui_[A-Za-z0-9_-]*)\Z"), 53


@dataclass(frozen=True)
class _Secrets:
    made_of: tuple[object, ...]
    values: frozenset[str]

    @cached_property
    def spellings(self) -> list[str]:
        """Every spelling of the secrets, the longest first, since one can hold another."""
        worth_masking = (v for v in self.values if len(v) >= _LONG or (len(v) >= _SHORTEST and not _is_ordinary(v)))
        return sorted({each for value in worth_masking for each in _spellings(value)}, key=len, reverse=True)


_last_secrets: _Secrets | None = None
# For each project: its policy file, its MCP file, its workspace and the owner of its servers.
_project_paths: list[tuple[Path, Path | None, Path, str]] = []


def cover(projects: Iterable[Project]) -> None:
    """Mask the secrets that these projects' files name, in the text of any project."""
    global _project_paths
    _project_paths = [(project.policy, project.mcp, project.real_workspace, project.key) for project in projects]


def mask(text: str, mark: str = MASK) -> str:
    """Text as it may be stored: valid Unicode, with `mark` in place of each secret that this installation knows."""
    if len(text) < _SHORTEST:
        return repair(text)
    for secret in _secrets().spellings:
        if len(secret) >= _LONG:
            text = text.replace(secret, mark)
        elif secret in text:
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", mark, text)
    return repair(_TOKEN.sub(mark, text))


def mask_unfinished(text: str) -> str:
    """Mask a text that is still being written, and leave out an end that could turn out to be part of a secret."""
    token = _TOKEN_BEGUN.search(text, max(len(text) - _TOKEN_LENGTH, 0))
    end = min([token.start() if token else len(text), *(_where_begun(each, text) for each in _secrets().spellings)])
    if end == len(text):
        return mask(text)
    # The cut can fall inside another secret, which is masked only in the whole text.
    whole, cut = mask(text), mask(text[:end])
    return cut[: Prefix.similarity(whole, cut)]


def _where_begun(secret: str, text: str) -> int:
    """The start of the longest end of the text with which the secret begins. Without one, the text's length."""
    start = max(len(text) - len(secret), 0)
    while (start := text.find(secret[0], start)) >= 0:
        if secret.startswith(text[start:]):
            return start
        start += 1
    return len(text)


def _is_ordinary(value: str) -> bool:
    return _ORDINARY.fullmatch(value) is not None


def _spellings(secret: str) -> Iterator[str]:
    """The secret as it stands in plain text, in a URL and in JSON."""
    yield from (secret, quote(repair(secret), safe=""), dumps(secret)[1:-1])
    # Diffs and search results hold a private key line by line.
    yield from (line for line in map(str.strip, secret.split("\n")) if len(line) >= _LONG and " " not in line)


def _secrets() -> _Secrets:
    global _last_secrets
    config, last, paths = settings.AGENTUI, _last_secrets, _project_paths
    files = [
        *(file for policy, mcp, *_ in paths for file in (policy, mcp)),
        config.project_files,
        *config.cloud_credentials.files,
    ]
    made_of = (config, settings.SECRET_KEY, paths, [stamp_of(file) for file in files])
    if last is None or last.made_of != made_of:
        endpoints = [each for policy, *_ in paths for each in load_policy(policy).policy.endpoints.values()]
        servers = [each for _, mcp, workspace, owner in paths for each in load_servers(mcp, workspace, owner).servers]
        found = {
            *(config.api_key, config.auth_token, settings.SECRET_KEY, urlsplit(config.redis_url).password or ""),
            *(config.webhook_url, config.webhook_secret, *config.notify_urls, config.metrics_token),
            *(word for file in config.project_files.glob(config.targets_file("*").name) for word in _words_in(file)),
            config.sign_on.client_secret if config.sign_on else "",
            str(settings.DATABASES["default"].get("PASSWORD") or ""),
            *(os.environ.get(name or "", "").strip() for each in endpoints for name in (each.url_env, each.token_env)),
            *config.cloud_credentials.secrets(),
            *(secret for server in servers for secret in server.secrets),
            # A policy that is broken for a while names no endpoint, and its secrets are still secret.
            *(last.values if last and last.made_of[0] is config else ()),
        }
        last = _last_secrets = _Secrets(made_of, frozenset(found))
    return last


def _words_in(file: Path) -> list[str]:
    try:
        return file.read_text(encoding="utf-8", errors="replace").split()
    except OSError:
        return []


def stamp_of(file: Path | None) -> object:
    """A value that changes whenever the file does."""
    try:
        found = file and file.stat()
    except (OSError, ValueError):
        return None
    return found and (found.st_ino, found.st_size, found.st_ctime_ns)
