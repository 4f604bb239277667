"""Tools whose calls can be counted, and held in mid-call until a test opens their gate."""

import asyncio
from pathlib import Path

from runs.engine.toolkit.tool import Arguments, BuiltIn


class GateArguments(Arguments):
    tally: str  # a file that gets one line for each call
    gate: str | None = None  # the call does not return until this file exists
    note: str = ""


def _tally(args):
    with Path(args.tally).open("a") as file:
        file.write(args.note + "\n")


def _is_shut(args):
    return args.gate and not Path(args.gate).exists()


class Hold(BuiltIn[GateArguments]):
    name = "hold"
    description = "A read that can be counted and held."
    arguments = GateArguments
    repeatable = True

    async def run(self, args, context):
        _tally(args)
        context.progress(f"holding {args.note}")
        while _is_shut(args):  # noqa: ASYNC110  (the gate is opened by another process)
            await asyncio.sleep(0.02)
        return args.note


class Count(Hold):
    name = "count"
    description = "A side effect that can be counted and held."
    side_effect = True


def calls(tally):
    return tally.read_text().splitlines() if tally.exists() else []
