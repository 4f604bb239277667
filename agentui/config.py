"""Settings from the environment. Reading them needs no Django and writes nothing."""

import ipaddress
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from platformdirs import user_data_path

from agentui.sign_on_config import read_passwords, read_sign_on
from runs.engine.llm.cloud_credentials import CloudCredentials
from runs.engine.llm.service import USUAL_TIMEOUT, VARIABLES, Provider, Service
from runs.engine.sign_on import SignOn

_Number = TypeVar("_Number", int, float)
_PLANNER, _FAST = "claude-sonnet-5-6", "claude-haiku-5-5"
# On a processor, a model can take many minutes to read a prompt, and its server sends nothing meanwhile.
_LOCAL_TIMEOUT = 3_600
_SHORTEST_TOKEN = 16


class ConfigError(Exception):
    """A command cannot start. The message tells the person who ran it what to change."""


@dataclass(frozen=True)
class Config:
    data: Path
    workspace: Path
    policy: Path
    mcp: Path | None
    provider: Provider
    api_key: str = field(repr=False)  # what the model's service is given: ANTHROPIC_API_KEY, or else the token
    auth_token: str = field(repr=False)  # ANTHROPIC_AUTH_TOKEN, whether or not it is the one in use
    workspace_id: str  # at the model's service, for a key that belongs to several of its workspaces
    base_url: str
    region: str  # of a cloud
    cloud_project: str  # on Vertex AI
    cloud_credentials: CloudCredentials
    model: str
    fast_model: str
    model_timeout: float
    database_url: str = field(repr=False)
    redis_url: str = field(repr=False)
    max_unfinished_runs: int  # of one person
    daily_budget_usd: float  # for the model calls of all runs together
    lease_seconds: float
    hosts: list[str]
    url: str  # where people reach the server, if it is not the address served
    proxies: list[str]  # the networks whose X-Forwarded-For and X-Forwarded-Proto are believed
    json_logs: bool
    notify_urls: list[str] = field(repr=False)
    webhook_url: str = field(repr=False)
    webhook_secret: str = field(repr=False)
    metrics_token: str = field(repr=False)  # without one, there are no metrics
    sign_on: SignOn | None
    has_passwords: bool

    REPLACED = "replaced-"  # begins the name of each folder that `restore` moves old files to

    @property
    def service(self) -> Service | None:
        """How the model is reached, or None if there is none."""
        if self.provider is Provider.ANTHROPIC and not self.api_key:
            return None
        secret = "" if self.provider.is_cloud else self.api_key
        is_token, cloud = bool(secret) and secret == self.auth_token, (self.region, self.cloud_project)
        return Service(self.base_url, secret, is_token, self.workspace_id, self.provider, *cloud, self.model_timeout)

    @property
    def place_of_model(self) -> str:
        host = urlsplit(self.base_url).netloc.rpartition("@")[2]
        return {
            Provider.ANTHROPIC: host,
            Provider.BEDROCK: f"Amazon Bedrock ({self.region})",
            Provider.VERTEX: f"Vertex AI ({self.cloud_project}, {self.region})",
            Provider.LOCAL: f"the server at {host}",
        }[self.provider]

    @property
    def model_summary(self) -> str:
        if self.service is None:
            return "none, so plans come from the offline planner (set ANTHROPIC_API_KEY)"
        return self.model if self.provider is Provider.ANTHROPIC else f"{self.model}, on {self.place_of_model}"

    @property
    def sample_workspace(self) -> Path:
        return self.data / "workspace"

    @property
    def keys(self) -> Path:
        return self.data / "keys"

    @property
    def project_files(self) -> Path:
        """The folder with the projects' notification targets, and the policies of those that name no file."""
        return self.data / "projects"

    def policy_file(self, project: str) -> Path:
        return self.project_files / f"{project}.policy.toml"

    def targets_file(self, project: str) -> Path:
        return self.project_files / f"{project}.targets"

    @property
    def signing_key(self) -> Path:
        return self.keys / "signing.pem"

    @property
    def sqlite_file(self) -> Path:
        """The database, unless DATABASE_URL names another."""
        return self.data / "agentui.sqlite3"

    @property
    def url_file(self) -> Path:
        """Where `serve` leaves its address, for the links that other commands print."""
        return self.data / "url"

    @property
    def public_url(self) -> str:
        """The address that links to this server begin with."""
        return self.url or (self.url_file.read_text() if self.url_file.exists() else "http://127.0.0.1:8000")

    @property
    def protected(self) -> list[Path]:
        """What no file tool may reach, whatever the policy says."""
        database = self.sqlite_file
        if self.database_url.startswith("sqlite"):
            database = Path(self.database_url.split(":///", 1)[-1].split("?")[0]).absolute()
        files = [Path(f"{database}{suffix}") for suffix in ("", "-wal", "-shm", "-journal")]
        keys = [self.keys, self.keys / "secret", self.signing_key]
        return [self.data, self.project_files, *keys, *files, *self.cloud_credentials.files]


def read_config(environ: Mapping[str, str] = os.environ) -> Config:
    def text(name: str, default: str = "") -> str:
        return environ.get(name, "").strip() or default

    def header(name: str) -> str:
        if not (text(name).isascii() and text(name).isprintable()):
            raise ConfigError(f"{name} holds characters that it cannot have. Copy it again, without quotes.")
        return text(name)

    def path(name: str) -> Path | None:
        try:
            return Path(text(name)).expanduser().absolute() if text(name) else None
        except RuntimeError:
            raise ConfigError(f"{text(name)} begins with a home folder that does not exist.") from None

    def number(name: str, kind: type[_Number], default: int, least: int, most: int) -> _Number:
        with suppress(ValueError):
            if least <= (value := kind(text(name, str(default)))) <= most:
                return value
        form = f"a {'whole' if kind is int else 'plain'} number from {least} to {most}, such as {default}"
        raise ConfigError(f"{name} must be {form}, but it is {text(name)!r}.")

    data = path("AGENTUI_DATA") or user_data_path("agentui", appauthor=False)
    auth_token = header("ANTHROPIC_AUTH_TOKEN")
    api_key, provider = header("ANTHROPIC_API_KEY") or auth_token, _provider(text)
    model, fast_model = _models(provider, text)
    # A server of one's own may have been given a key, and then only the model's name tells that it may be slow.
    is_slow = provider is Provider.LOCAL or not (provider.is_cloud or "claude" in model.lower())
    timeout = _LOCAL_TIMEOUT if is_slow else USUAL_TIMEOUT
    try:
        sign_on = read_sign_on(text)
        has_passwords = read_passwords(text("AGENTUI_PASSWORDS"), sign_on)
    except ValueError as error:
        raise ConfigError(str(error)) from None
    return Config(
        data=data,
        workspace=path("AGENTUI_WORKSPACE") or data / "workspace",
        policy=path("AGENTUI_POLICY") or data / "policy.toml",
        mcp=path("AGENTUI_MCP"),
        provider=provider,
        api_key=api_key,
        auth_token=auth_token,
        workspace_id=header("ANTHROPIC_WORKSPACE_ID"),
        base_url=_base_url(provider, text),
        region=_region(provider, text),
        cloud_project=_needed(provider, "ANTHROPIC_VERTEX_PROJECT_ID", text) if provider is Provider.VERTEX else "",
        cloud_credentials=CloudCredentials.of(provider, environ),
        model=model,
        fast_model=fast_model,
        model_timeout=number("AGENTUI_MODEL_TIMEOUT_SECONDS", float, timeout, 1, 86_400),
        database_url=text("DATABASE_URL"),
        redis_url=_redis_url(text("REDIS_URL")),
        max_unfinished_runs=number("AGENTUI_MAX_UNFINISHED_RUNS", int, 250, 1, 10**9),
        daily_budget_usd=number("AGENTUI_DAILY_BUDGET_USD", float, 100, 0, 10**9),
        lease_seconds=number("AGENTUI_LEASE_SECONDS", float, 15, 1, 3_600),
        hosts=text("AGENTUI_HOSTS").replace(",", " ").split(),
        url=_origin(text("AGENTUI_URL")),
        proxies=[_network(each) for each in text("AGENTUI_PROXIES").replace(",", " ").split()],
        json_logs=_is_json(text("AGENTUI_LOG_FORMAT", "text")),
        notify_urls=text("AGENTUI_NOTIFY").split(),
        webhook_url=text("AGENTUI_WEBHOOK_URL"),
        webhook_secret=text("AGENTUI_WEBHOOK_SECRET"),
        sign_on=sign_on,
        has_passwords=has_passwords,
        metrics_token=_metrics_token(header("AGENTUI_METRICS_TOKEN")),
    )


def _provider(text: Callable[[str], str]) -> Provider:
    if not (name := text("AGENTUI_PROVIDER")):
        has_key = text("ANTHROPIC_API_KEY") or text("ANTHROPIC_AUTH_TOKEN")
        is_local = text("ANTHROPIC_BASE_URL") and text("AGENTUI_MODEL") and not has_key
        return Provider.LOCAL if is_local else Provider.ANTHROPIC
    try:
        return Provider(name.lower())
    except ValueError:
        raise ConfigError(f"AGENTUI_PROVIDER must be one of {', '.join(Provider)}, but it is {name!r}.") from None


def _needed(provider: Provider, name: str, text: Callable[[str], str]) -> str:
    if not text(name):
        raise ConfigError(f"AGENTUI_PROVIDER={provider} needs {name}, which is not set.")
    return text(name)


def _models(provider: Provider, text: Callable[[str], str]) -> tuple[str, str]:
    """The names of the model that plans, and of the fast one."""
    model, fast = text("AGENTUI_MODEL") or _PLANNER, _FAST
    if provider is Provider.LOCAL:
        model = fast = _needed(provider, "AGENTUI_MODEL", text)
    elif provider is Provider.BEDROCK:
        model = text("AGENTUI_MODEL") or f"global.anthropic.{_PLANNER}"
        # The name's beginning, such as `eu.`, says where calls may go. That must hold for the fast model too.
        area = re.match(r"[a-z-]+\.anthropic\.", model)
        fast = area[0] + _FAST if area else model
    return model, text("AGENTUI_FAST_MODEL") or fast


def _base_url(provider: Provider, text: Callable[[str], str]) -> str:
    name = f"ANTHROPIC_{provider.upper()}_BASE_URL" if provider.is_cloud else "ANTHROPIC_BASE_URL"
    if (url := text(name)) and not url.startswith(("http://", "https://")):
        raise ConfigError(f"{name} must begin with http:// or https://, but it is {url!r}.")
    if provider is Provider.LOCAL:
        # These servers' own pages often give the address with a path, which the SDK would add a second time.
        return re.sub(r"/v1(/messages)?/?$", "", _needed(provider, name, text))
    return url if url or provider.is_cloud else "https://api.anthropic.com"


def _region(provider: Provider, text: Callable[[str], str]) -> str:
    if not provider.is_cloud:
        return ""
    name = VARIABLES[provider].address
    if provider is Provider.BEDROCK and not text(name) and text("AWS_DEFAULT_REGION"):
        name = "AWS_DEFAULT_REGION"
    if not re.fullmatch(r"[a-z0-9-]+", region := _needed(provider, name, text)):
        raise ConfigError(f"{name} must be a region's code, of small letters, digits and hyphens, not {region!r}.")
    return region


def _has_host(url: str, *schemes: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in schemes and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _redis_url(text: str) -> str:
    if text and not (_has_host(text, "redis", "rediss") or text.startswith("unix:///")):
        raise ConfigError("REDIS_URL cannot be read. Its form is redis://:PASSWORD@HOST:PORT, or rediss:// for TLS.")
    return text


def _origin(text: str) -> str:
    """The URL as a browser writes it in an Origin header."""
    url = text.lower().rstrip("/")
    if url and not (_has_host(url, "http", "https") and not set(url.partition("://")[2]) & set("/?#@ ")):
        raise ConfigError("AGENTUI_URL must be a scheme and a host with no path, such as https://agentui.example.com.")
    return url.removesuffix(":443" if url.startswith("https") else ":80")


def _network(text: str) -> str:
    try:
        return str(ipaddress.ip_network(text, strict=False))
    except ValueError:
        raise ConfigError(f"AGENTUI_PROXIES takes addresses and networks, such as 10.0.0.0/24, not {text!r}.") from None


def _metrics_token(token: str) -> str:
    if token and len(token) < _SHORTEST_TOKEN:
        raise ConfigError(
            f"AGENTUI_METRICS_TOKEN needs at least {_SHORTEST_TOKEN} characters. Make one with: openssl rand -hex 24"
        )
    return token


def _is_json(text: str) -> bool:
    if text.lower() not in ("text", "json"):
        raise ConfigError(f"AGENTUI_LOG_FORMAT must be text or json, but it is {text!r}.")
    return text.lower() == "json"
