"""Reading and printing, for the commands that take a plan file."""

import sys
from pathlib import Path
from typing import TextIO

from agentui.config import ConfigError
from runs.engine.plans.reader import read_plan
from runs.engine.plans.schema import MAX_PLAN_BYTES, Plan
from runs.engine.plans.unreadable import Unreadable


def read_file(name: str | Path) -> bytes:
    """The bytes of a file, or of standard input for `-`, up to just past the largest plan."""
    most = 4 * MAX_PLAN_BYTES + 1  # UTF-32 takes four bytes for each character
    if name == "-":
        return sys.stdin.buffer.read(most)
    try:
        with Path(name).open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise ConfigError(f"{name} cannot be read: {error.strerror}.") from None


def plan_in(name: str) -> Plan:
    try:
        return read_plan(read_file(name))
    except Unreadable as error:
        raise ConfigError(printable(f"{'standard input' if name == '-' else name}: {error}")) from None


def printable(line: str) -> str:
    """The line with control characters escaped, so that text from a plan or a server cannot control the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def show(lines: list[str], stream: TextIO) -> None:
    # A terminal or pipe that is not UTF-8 must not turn a verdict into a crash.
    encoding = stream.encoding or "utf-8"
    for line in lines:
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
