"""`agentui serve`: check the settings, prepare the data folder, say where things are, and supervise."""

import argparse
import errno
import os
import socket
from importlib.util import find_spec
from pathlib import Path

import psutil
from django.db import connections

from agentui.config import Config, ConfigError, read_config
from agentui.server.bootstrap import database_faults, prepare, require_own_key
from agentui.server.logs import say
from agentui.server.supervisor import Supervisor

_EVERYWHERE = ("", "0.0.0.0", "::")


def main(argv: list[str]) -> int:
    options = _options(argv)
    # The children read their settings from the environment.
    os.environ["AGENTUI_WORKERS"] = str(options.workers)
    os.environ["AGENTUI_HOSTS"] = ",".join([*read_config().hosts, *_names(options.host)])
    if options.workspace:
        os.environ["AGENTUI_WORKSPACE"] = str(options.workspace)
    config = read_config()
    if config.workspace != config.sample_workspace and (fault := _folder_fault(config.workspace)):
        raise ConfigError(f"The workspace {config.workspace} {fault}. Check --workspace or AGENTUI_WORKSPACE.")
    if config.redis_url and not find_spec("channels_redis"):
        raise ConfigError("REDIS_URL needs the `scale` extra. Install it with: pip install '.[scale]'")

    listener = None if options.only == "worker" else _listen(options.host, options.port)
    prepare()
    with database_faults():
        require_own_key()
        _point_project_at_settings(config)
        summary = _settings_summary(config)
        invitation = _invitation(listener)
    connections.close_all()
    say(summary)
    roles = ["web"] * (options.only != "worker") + ["planning", "execution", "reaper"] * (options.only != "web")
    return Supervisor(roles, listener, config.lease_seconds).run(on_ready=lambda: say(invitation))


def _options(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="agentui serve", description="Run the web server and the workers.")
    parser.add_argument("--host", default="127.0.0.1", metavar="H", help="default: 127.0.0.1")
    parser.add_argument("--port", type=int, default=8000, metavar="P", help="default: 8000; 0 picks a free one")
    parser.add_argument("--workspace", type=Path, metavar="DIR", help="the folder that plans work in")
    parser.add_argument("--workers", type=int, default=256, metavar="N", help="runs that execute at once; default: 256")
    parser.add_argument("--only", choices=["web", "worker"], help="run just this half")
    options = parser.parse_args(argv)
    if not 0 <= options.port <= 65_535:
        parser.error("--port must be from 0 to 65535")
    if not 1 <= options.workers <= 10_000:
        parser.error("--workers must be from 1 to 10000")
    return options


def _folder_fault(folder: Path) -> str | None:
    try:
        os.scandir(folder).close()
    except FileNotFoundError:
        return "does not exist"
    except NotADirectoryError:
        return "is not a folder"
    except OSError as error:
        return f"cannot be read: {error.strerror}"
    return None


def _names(host: str) -> list[str]:
    """The host names by which a browser may reach this server."""
    if host not in _EVERYWHERE:
        return [_in_url(host)]
    addresses = [a for each in psutil.net_if_addrs().values() for a in each if a.family == socket.AF_INET]
    return [socket.gethostname(), *(address.address for address in addresses)]


def _in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _listen(host: str, port: int) -> socket.socket:
    """Open the socket. The supervisor holds it, so that requests wait while the web process restarts."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except (TypeError, ValueError) as error:
        raise ConfigError(f"Cannot listen on {host}: {error}.") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ConfigError(f"Port {port} is in use. Stop what uses it, or choose another with --port.") from None
        raise ConfigError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None


def _point_project_at_settings(config: Config) -> None:
    from runs.actions.projects import follow_settings  # needs the apps to be loaded

    follow_settings()
    (config.data / "served-workspace").unlink(missing_ok=True)  # version 0.1.0's note, which a migration has read


def _settings_summary(config: Config) -> str:
    # These need the apps to be loaded.
    from runs import installation, projects
    from runs.notifications.sending import notification_faults
    from runs.state.workspaces import awaited_workspaces

    try:
        installation.prices()
    except ValueError as error:
        raise ConfigError(str(error)) from None
    project = projects.default_project()
    sample = " (the sample project; use --workspace for your own)" * (config.workspace == config.sample_workspace)
    model = config.model if config.api_key else "none, so plans come from the offline planner (set ANTHROPIC_API_KEY)"
    lines = [
        f"  Data       {config.data}",
        f"  Workspace  {config.workspace}{sample}",
        f"  Policy     {config.policy}",
        f"  Model      {model}",
        "",
    ]
    for fault in filter(
        None, [projects.policy_file(project).error, projects.server_file(project).error, *notification_faults()]
    ):
        lines += [fault, ""]
    for folder, count in awaited_workspaces().items():
        lines += [f"Runs that wait until the server is started with the workspace {folder} again: {count:,}.", ""]
    return "\n".join(lines)


def _invitation(listener: socket.socket | None) -> str:
    from runs.actions.users import first_admin, sign_in_path  # needs the apps to be loaded

    if listener is None:
        return "agentui's workers are running. Ctrl-C stops them."
    host, port = listener.getsockname()[:2]
    url = f"http://{'127.0.0.1' if host in _EVERYWHERE else _in_url(host)}:{port}"
    config = read_config()
    config.url_file.write_text(url)
    lines = [f"agentui is running at {url}/ (Ctrl-C stops it)"]
    if admin := first_admin():
        lines.append(f"Sign in as {admin.username}, once, with {config.url or url}{sign_in_path(admin)}")
    return "\n".join(lines)
