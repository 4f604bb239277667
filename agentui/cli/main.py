"""`agentui X` and `python manage.py X`."""

import os
import signal
import sys
from importlib import import_module

from agentui import __version__

_COMMANDS = {
    "serve": "run the web server and the workers",
    "user": "create a user, change a role or groups, set a password or print a sign-in link",
    "project": "add, list, change or archive projects",
    "token": "print a new API token",
    "check": "check a plan file against a policy",
    "submit": "submit a task to a server, and wait for its outcome if asked",
    "hook": "have Claude Code ask before each call: --install, --uninstall",
    "doctor": "check the settings, the policy, the model and the MCP servers",
    "pause": "pause all runs, and deny all outside calls",
    "resume": "end that pause",
    "export": "print a run's signed record",
    "key": "print the public key that the record is verified with",
    "verify": "verify an export, or the whole database",
    "checkpoint": "print the signed heads of all chains, to be kept elsewhere",
    "forget": "remove the content of old runs, or one leaked value",
    "backup": "copy the database, the keys and the policies to a file",
    "restore": "bring a backup back",
    "reindex": "make the search index again",
}
# These must read their flags before Django reads its settings, or do without Django. The rest are management commands.
_MODULES = {"serve": "agentui.server.serve"} | {
    name: f"agentui.cli.{name}" for name in ("check", "submit", "doctor", "verify", "restore")
}
# Those of Django's own commands that developers need. Others, such as `changepassword`, `loaddata` and `flush`, would
# change people or runs with no event in the record.
_FOR_DEVELOPERS = ("makemigrations", "migrate", "showmigrations", "sqlmigrate", "shell", "dbshell", "clearsessions")


def main() -> int:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "agentui.settings")
    name, *arguments = sys.argv[1:] or ["--help"]
    if name == "help" and arguments:
        name, arguments = arguments[0], ["--help"]
    if name in ("help", "-h", "--help"):
        print(_usage())
        return 0
    if name == "--version":
        print(f"agentui {__version__}")
        return 0
    if name == "hook":
        return int(import_module("agentui.hook.command").main(arguments))
    return _run(name, arguments)


def _run(name: str, arguments: list[str]) -> int:
    # Imported only here, because the hook must start quickly.
    from agentui.config import ConfigError, read_config
    from agentui.server.data_lock import share

    try:
        if name not in _COMMANDS and name not in _FOR_DEVELOPERS:
            raise ConfigError(f"There is no command {name}.\n\n{_usage()}")
        if name not in ("check", "submit", "restore"):
            share(read_config().data)
        if name in ("backup", "restore"):
            _unwind_on_signals()
        if name in _MODULES:
            return int(import_module(_MODULES[name]).main(arguments))
        return _django_command(name, arguments)
    except ConfigError as error:
        print(f"agentui: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # As after `| head`. Python would complain again when it flushes the output at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _unwind_on_signals() -> None:
    """Raise KeyboardInterrupt on a signal, so that half-done work is undone. Later signals are ignored."""
    numbers = [n for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) != signal.SIG_IGN]

    def interrupt(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in numbers:
        signal.signal(number, interrupt)


def _django_command(name: str, arguments: list[str]) -> int:
    import django
    from django.core.management import execute_from_command_line

    from agentui.server.bootstrap import database_faults, prepare, preparing, require_own_key

    wants_help = bool({"-h", "--help"} & set(arguments))
    if name in _COMMANDS and not wants_help:
        prepare()
        # with the wrong key, their output would turn out to be useless only when it is needed
        if name in ("backup", "checkpoint", "key"):
            with database_faults():
                require_own_key()
    with preparing() if name == "migrate" and not wants_help else database_faults():
        django.setup()
        execute_from_command_line(["agentui", name, *arguments])
    return 0


def _usage() -> str:
    commands = "\n".join(f"  {name:<12}{purpose}" for name, purpose in _COMMANDS.items())
    return f"usage: agentui COMMAND [options]\n\n{commands}\n\nEach command has --help."
