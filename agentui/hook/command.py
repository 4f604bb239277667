"""`agentui hook`."""

import argparse
import json
import signal
import sys
from pathlib import Path

from agentui.client.connection import JsonObject
from agentui.client.errors import AgentuiError
from agentui.hook import answers, events
from agentui.hook.server import Server

_WAIT_UNLESS_TOLD = 540  # Claude Code gives a hook 600 seconds, unless its settings say otherwise
_WAIT_TO_INSTALL = 3_600
_LONGEST_WAIT = 7 * 86_400
_SECONDS_TO_WIND_UP = 10


class _Stopped(Exception):
    """Not an AgentuiError, so that nothing which passes over a failed request passes over this."""


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    if not (options.install or options.uninstall or sys.stdin.isatty()):
        print(json.dumps(_answer(options)))
        return 0
    from agentui.hook import installing

    try:
        if options.install:
            wait = options.wait or _WAIT_TO_INSTALL
            lines = installing.install(options.folder, options.url, options.project, wait, is_shared=options.shared)
        elif options.uninstall:
            lines = installing.uninstall(options.folder)
        else:
            raise AgentuiError("Claude Code runs this command itself. To have it do so: `agentui hook --install`.")
    except (AgentuiError, OSError) as error:
        print(f"agentui: {error}", file=sys.stderr)
        return 2
    print("\n".join(lines))
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("agentui hook", description="Have Claude Code ask agentui before each call.")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--install", action="store_true", help="add the hooks, with the agent token in AGENTUI_TOKEN")
    action.add_argument("--uninstall", action="store_true", help="remove them")
    parser.add_argument("--folder", type=Path, default=Path(), help="where Claude Code is started (default: here)")
    parser.add_argument("--shared", action="store_true", help="install in .claude/settings.json, for the whole team")
    parser.add_argument("--url", help="the server (default: AGENTUI_URL, or the one on this machine)")
    parser.add_argument("--project", help="the project of its runs")
    parser.add_argument("--wait", type=_seconds, metavar="SECONDS", help="how long a call may wait for people")
    return parser


def _seconds(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= _LONGEST_WAIT):
        raise argparse.ArgumentTypeError(f"takes a whole number of seconds from 1 to {_LONGEST_WAIT}")
    return int(text)


def _answer(options: argparse.Namespace) -> JsonObject:
    """Whatever goes wrong, a call is denied in so many words: Claude Code may take a crash or silence for consent."""
    wait, name = options.wait or _WAIT_UNLESS_TOLD, answers.BEFORE_CALL
    try:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGALRM):
            signal.signal(number, _stop)
        signal.alarm(wait + _SECONDS_TO_WIND_UP)
        event = _read_event()
        name = event["hook_event_name"]
        return events.handle(event, Server.with_saved_token(options.url, options.project), wait)
    except Exception as error:
        reason = str(error) if isinstance(error, AgentuiError | _Stopped) else f"The hook failed: {error!r}."
        return answers.failure(name, reason)
    finally:
        signal.alarm(0)


def _stop(number: int, _: object) -> None:
    raise _Stopped("The hook ran out of time." if number == signal.SIGALRM else "The hook was stopped.")


def _read_event() -> JsonObject:
    try:
        event: JsonObject = json.loads(sys.stdin.buffer.read())
        if isinstance(event["hook_event_name"], str) and isinstance(event["session_id"], str):
            return event
    except (ValueError, TypeError, KeyError):
        pass
    raise AgentuiError("The hook's input is not an event of Claude Code, with `hook_event_name` and `session_id`.")
