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
        context.progress(f"holding {args.note}.")  # a last letter could be held back, as the start of a key
        while _is_shut(args):  # noqa: ASYNC110  (the gate is opened by another process)
            await asyncio.sleep(0.02)
        return args.note


class Count(Hold):
    name = "count"
    description = "A side effect that can be counted and held."
    side_effect = True


class Unprintable:
    def __str__(self):
        raise TypeError


def _nested(levels):
    return [_nested(levels - 1)] if levels else "core"


ODD_OUTPUTS = {
    "nul": "a\0b",
    "long number": 1234567890123456789,
    "nan": {"x": float("nan"), "y": float("-inf")},
    "broken utf-8": b"caf\xe9",
    "surrogate": {"\ud800": "\udfff"},
    "endless number": 10**5000,
    "deep": _nested(300),
    "unprintable": Unprintable(),
}
FAULTS = {"error": ConnectionResetError, "cancel": asyncio.CancelledError, "exit": SystemExit}


class OddArguments(GateArguments):
    does: str  # a key of ODD_OUTPUTS, or of FAULTS for its first call


class Odd(Hold):
    name = "odd"
    description = "A side effect that breaks, or returns what is hard to store."
    arguments = OddArguments
    output = {}
    side_effect = True

    async def run(self, args, context):
        note = await super().run(args, context)
        if args.does in FAULTS and calls(Path(args.tally)).count(note) == 1:
            raise FAULTS[args.does]
        return ODD_OUTPUTS.get(args.does, note)


def calls(tally):
    return tally.read_text().splitlines() if tally.exists() else []
