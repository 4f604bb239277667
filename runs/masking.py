"""Keeping the secrets that this installation knows out of all that is stored or shown."""

import os
import re
from urllib.parse import urlsplit

from django.conf import settings

from runs.engine.text import repair
from runs.engine.values import MASK
from runs.installation import policy_file, server_file, stamp_of

# Masking a shorter value, such as a password "postgres", would garble ordinary text.
_SHORTEST_SECRET = 12
# Only their hashes are kept, so API tokens are known by their form.
_TOKEN = re.compile(r"aui_[A-Za-z0-9_-]{43}")
_last_secrets: tuple[tuple[object, ...], list[str]] | None = None


def mask(text: str) -> str:
    """Text as it may be stored: valid Unicode, with no secret that this installation knows."""
    if len(text) < _SHORTEST_SECRET:
        return repair(text)
    for secret in _secrets():
        text = text.replace(secret, MASK)
    return repair(_TOKEN.sub(MASK, text))


def _secrets() -> list[str]:
    """Longest first, since one can hold another."""
    global _last_secrets
    config, last = settings.AGENTUI, _last_secrets
    made_of = (config, settings.SECRET_KEY, stamp_of(config.policy), stamp_of(config.mcp))
    if last is None or last[0] != made_of:
        endpoints = policy_file().policy.endpoints.values()
        found = {
            *(config.api_key, settings.SECRET_KEY, str(settings.DATABASES["default"].get("PASSWORD") or "")),
            *(
                urlsplit(config.redis_url).password or "",
                config.webhook_url,
                config.webhook_secret,
                *config.notify_urls,
            ),
            *(os.environ.get(name or "", "").strip() for each in endpoints for name in (each.url_env, each.token_env)),
            *(secret for server in server_file().servers for secret in server.secrets),
            # A policy that is broken for a while names no endpoint, and its secrets are still secret.
            *(last[1] if last and last[0][0] is config else ()),
        }
        last = _last_secrets = made_of, sorted((s for s in found if len(s) >= _SHORTEST_SECRET), key=len, reverse=True)
    return last[1]
