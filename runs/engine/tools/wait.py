from datetime import timedelta

from pydantic import Field

from runs.engine.toolkit.tool import Arguments, BuiltIn, ToolContext

_LONGEST = 3_600


class WaitArguments(Arguments):
    seconds: float = Field(ge=0, le=_LONGEST, description="How long to wait.")


class Wait(BuiltIn[WaitArguments]):
    name = "wait"
    description = "Do nothing for a while."
    arguments = WaitArguments
    output = {"type": "null"}
    repeatable = True
    nestable = False
    timeout = _LONGEST + 60

    async def run(self, args: WaitArguments, context: ToolContext) -> None:
        await context.sleep_until(context.started_at + timedelta(seconds=args.seconds))
