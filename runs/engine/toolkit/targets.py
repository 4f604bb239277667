"""Where a request would go, and whether it may."""

import os
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import unquote

import httpx2

from runs.engine.policy.hosts import Host, Hosts, address_of
from runs.engine.policy.schema import Policy
from runs.engine.toolkit.errors import ToolError
from runs.engine.values import MASK

_LOOPBACK = "127.0.0.1"
_SHORTEST_HIDDEN = 6


@dataclass(frozen=True)
class Destination:
    """A host that a call would reach, and the argument that names it."""

    argument: str
    host: str
    refusal: Literal["denied", "unlisted"] | None = None
    message: str = ""


@dataclass(frozen=True)
class Target:
    url: httpx2.URL = field(repr=False)
    token: str = field(default="", repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def of_url(cls, text: str) -> "Target":
        """The target for a URL in a plan. Raises ToolError."""
        url = parse_url(text, "`url`")
        if url.userinfo:
            raise ToolError("`url` holds a name or a password. Put it in one of the policy's [endpoints] instead.")
        return cls(url)

    @classmethod
    def of_endpoint(cls, name: str, policy: Policy) -> "Target":
        """The target for one of the policy's endpoints. Raises ToolError."""
        endpoint = policy.endpoints[name]
        text = _variable(endpoint.url_env, name)
        url = parse_url(text, f"The variable {endpoint.url_env}")
        token = _variable(endpoint.token_env, name) if endpoint.token_env else ""
        if not (token.isascii() and token.isprintable()):
            raise ToolError(f"The variable {endpoint.token_env} holds characters that a token cannot have.")
        # A server's answer can quote any part of what it was sent.
        path = url.raw_path.decode()
        parts = [text, token, url.password, path, url.path, url.query.decode(), *url.params.values()]
        parts += [part for part in url.path.split("/") if not part.isalpha() or len(part) > 15]
        secrets = {each for part in parts for each in (part, unquote(part)) if len(each) >= _SHORTEST_HIDDEN}
        return cls(url, token, tuple(sorted(secrets, key=len, reverse=True)))

    @property
    def host(self) -> Host:
        return Host.of(self.url.raw_host.decode(), self.url.port or (443 if self.url.scheme == "https" else 80))

    def hide(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, MASK)
        return text

    def judge(self, argument: str, policy: Policy) -> Destination:
        """Judge the host by its name alone. Its address is judged when it is looked up."""
        host, hosts = self.host, Hosts(policy.network.hosts)
        address = address_of(_LOOPBACK if host.name == "localhost" else host.name)
        if address and not hosts.may_reach(host, address):
            message = f"`{host}` is a private address, which plans may reach only if network.hosts names it."
            return Destination(argument, str(host), "denied", message)
        if not hosts.lists(host):
            message = f"`{host}` is not among the hosts that plans may reach (network.hosts)."
            return Destination(argument, str(host), "unlisted", message)
        return Destination(argument, str(host))


def parse_url(text: str, what: str) -> httpx2.URL:
    """Parse with the HTTP client's own parser, so that the host which is judged is the one that is reached."""
    try:
        url = httpx2.URL(text)
        if url.scheme in ("http", "https") and url.host and (url.port is None or 0 < url.port < 65_536):
            return url
    except (httpx2.InvalidURL, ValueError):
        pass
    raise ToolError(f"{what} is not a usable address. It must begin with https:// or http:// and a host.")


def _variable(name: str, endpoint: str) -> str:
    if value := os.environ.get(name, "").strip():
        return value
    raise ToolError(f"The endpoint `{endpoint}` needs the variable {name}, which is not set. Set it and restart.")
