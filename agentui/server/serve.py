"""`agentui serve`: check the settings, prepare the data folder, say where things are, and supervise."""

import argparse
import errno
import logging.config
import multiprocessing
import os
import socket
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import psutil

from agentui.config import ConfigError, read_config
from agentui.server.data_lock import share
from agentui.server.logs import log_settings, say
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
    if missing := config.provider.missing_extra():
        raise ConfigError(missing)

    listener = None if options.only == "worker" else _listen(options.host, options.port)
    # In a child process, so that the supervisor does not carry Django in its memory for as long as it runs.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        summary, invitation = child.submit(_start_up, _address(listener) if listener else None).result()
    share(config.data)  # on first use, there was no folder to share when the command began
    logging.config.dictConfig(log_settings(as_json=config.json_logs))
    say(summary)
    roles = ["web"] * (options.only != "worker") + ["cluster", "reaper"] * (options.only != "web")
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


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{'127.0.0.1' if host in _EVERYWHERE else _in_url(host)}:{port}"


def _start_up(address: str | None) -> tuple[str, str]:
    from agentui.server.startup import start_up  # only the child process may load Django

    return start_up(address)
