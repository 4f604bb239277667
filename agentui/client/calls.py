"""One call through the gate: it is asked about on entering, and what became of it is reported on leaving."""

from collections.abc import Callable
from typing import Any, Self

from agentui.client.connection import Answer, JsonObject, new_key
from agentui.client.errors import ApiError
from agentui.client.loop_wire import LoopWire
from agentui.client.offers import described
from agentui.client.run import Outcome, Run
from agentui.client.values import as_json
from agentui.client.wire import Wire, complete


class Refusal(str):
    """What a gated function returns in place of its result when it was not run. It is written for the model."""


class GatedCall:
    """Make the call inside `with` or `async with`, only if there is no `refusal`, and with `answer.args`."""

    answer: Answer

    def __init__(
        self, name: str, args: JsonObject, tool: Any, describe: Callable[[Any], JsonObject] = described
    ) -> None:
        self._run, self._key = Run.current(), new_key()
        self._name, self._args, self._tool, self._describe = name, args, tool, describe
        self._outcome: Outcome | None = None
        self.refusal: Refusal | None = None

    def gave(self, output: object) -> None:
        self._outcome = Outcome(as_json(output))

    def failed(self, error: str) -> None:
        self._outcome = Outcome(error=error)

    def give_up(self, reason: str) -> None:
        """For a call that was allowed, and cannot be made."""
        self.failed(self._refuse(reason))

    def __enter__(self) -> Self:
        complete(self._ask(Wire()))
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        complete(self._report(Wire(), error))

    async def __aenter__(self) -> Self:
        await self._ask(LoopWire())
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        await self._report(LoopWire(), error)

    async def _ask(self, wire: Wire) -> None:
        run = self._run
        await run.catch_up(wire, run.timeout)
        if self._tool is not None:
            await run.offer(wire, {self._name: self._tool}, self._describe)
        try:
            self.answer = await run.api_on(wire).decide(run.id, self._key, self._name, self._args, run.timeout)
        except ApiError as error:
            if error.status not in (413, 422):  # those are about the arguments, which the model can change
                raise
            self.answer = Answer("deny", self._args, str(error))
        except BaseException:
            run.withdraw_later(self._key)
            raise
        if self.answer.decision == "pending":
            self._refuse("Nobody decided on it in time.")
            await run.report(wire, self._key, None)
        elif not self.answer.is_allowed:
            self._refuse(self.answer.message)

    def _refuse(self, reason: str) -> Refusal:
        self.refusal = Refusal(f"`{self._name}` was not run. {reason}")
        return self.refusal

    async def _report(self, wire: Wire, error: BaseException | None) -> None:
        # A call that was interrupted or cancelled may or may not have had its effect. With no report, it is `unknown`.
        is_exception = isinstance(error, Exception) and self.refusal is None
        if outcome := self._outcome or (Outcome.of_exception(error) if error is not None and is_exception else None):
            await self._run.report(wire, self._key, outcome)
