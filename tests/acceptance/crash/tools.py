"""Counted tools that take a while, so that a fault can fall before their effect or after it."""

import asyncio
import os
from contextlib import contextmanager
from pathlib import Path

from runs.engine.toolkit.tool import Arguments, BuiltIn


class PacedArguments(Arguments):
    folder: str
    note: str
    seconds: float
    quote: str = ""  # a reference here makes a side effect wait for a person


@contextmanager
def _under_way(args):
    mark = Path(args.folder, "under-way", f"{os.getpid()} {args.note}")
    mark.touch()
    try:
        yield
    finally:
        mark.unlink()


def _tally(args):
    with Path(args.folder, "tally").open("a") as file:
        file.write(args.note + "\n")


def calls_begun(folder):
    """The process id and note of each call that has not returned. A killed process leaves its own behind."""
    names = (mark.name.split(" ", 1) for mark in (folder / "under-way").iterdir())
    return [(int(pid), note) for pid, note in names]


class Look(BuiltIn[PacedArguments]):
    name = "look"
    description = "A read that is counted halfway through."
    arguments = PacedArguments

    async def run(self, args, context):
        with _under_way(args):
            await asyncio.sleep(args.seconds / 2)
            _tally(args)
            await asyncio.sleep(args.seconds / 2)
        return args.note


class Ponder(Look):
    name = "ponder"
    description = "A read that a preview may run."
    contained = True


class Send(Look):
    name = "send"
    description = "A side effect that is counted halfway through."
    side_effect = True
