"""Model calls: budgeted, retried in this one place, and recorded."""

import asyncio
import hashlib
import os
from collections.abc import Callable
from contextlib import aclosing, suppress
from functools import cache, partial

from django.conf import settings

from runs import installation
from runs.actions import calls
from runs.actions.change import Change
from runs.actions.leases import LeaseLost
from runs.engine.llm.model import Model, ModelError, Reply, Request, check_stop
from runs.models import Call, Progress
from runs.worker.writer import Writer

_TRIES = 3
_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 60
_CALL_SECONDS = 600
_STOPPED = "The call was stopped before its end."


def current_model() -> Model | None:
    config = settings.AGENTUI
    if not config.api_key:
        return None
    return _claude(os.getpid(), config.api_key, config.base_url, config.model, config.fast_model)


@cache
def _claude(pid: int, key: str, base_url: str | None, planner: str, fast: str) -> Model:
    """Keyed by process, so that no connection is shared across a fork."""
    from runs.engine.llm.claude import Claude  # takes seconds, and offline installations never need it

    return Claude(key, base_url, {"planner": planner, "fast": fast})


class Asker:
    """The `ask` of one step, or of the planner. Keys are repeated only within `series`."""

    def __init__(self, writer: Writer, model: Model, step: int | None, series: str) -> None:
        self._writer = writer
        self._model = model
        self._step = step
        self._series = series

    async def __call__(self, key: str, request: Request, *, show: bool = False) -> Reply:
        # The request is part of the key: a reply to other material would be the wrong answer.
        key = hashlib.sha256(f"{self._series}\n{key}\n{request.model_dump_json()}".encode()).hexdigest()
        for tried in range(_TRIES - 1):
            try:
                return await self._once(key, request, show)
            except ModelError as error:
                pause = _FIRST_PAUSE * 2**tried if error.retry_after is None else error.retry_after
                if not error.passing or pause > _LONGEST_PAUSE:
                    raise
                await asyncio.sleep(pause)
        return await self._once(key, request, show)

    async def _reserve(self, errand: Callable[[Change], Call | Reply | None]) -> Call | Reply | None:
        reserving = asyncio.ensure_future(self._writer.submit(errand))
        try:
            return await asyncio.shield(reserving)
        except asyncio.CancelledError:
            # The writer reserves all the same. Left standing, that would hold up other calls and then be charged.
            with suppress(ModelError, LeaseLost):
                if isinstance(call := await reserving, Call):
                    await self._writer.submit(partial(calls.settle, call=call, reply=Reply(), cost=0, error=_STOPPED))
            raise

    async def _once(self, key: str, request: Request, show: bool) -> Reply:
        name = self._model.name(request.role)
        try:
            price = partial(installation.prices().cost, name)
        except ValueError as fault:
            raise ModelError(str(fault)) from None
        most = price(request.worst_case, request.web_searches)
        reserve = partial(calls.reserve, step=self._step, key=key, model=name, request=request, cost=most)
        while (call := await self._reserve(reserve)) is None:  # noqa: ASYNC110  (the budget is in the database)
            await asyncio.sleep(0.1)
        if not isinstance(call, Call):
            return call

        reply, error = Reply(), _STOPPED
        try:
            async with asyncio.timeout(_CALL_SECONDS), aclosing(self._model.stream(request)) as stream:
                async for reply in stream:
                    if show:
                        self._writer.show(Progress.PLANNER if self._step is None else self._step, reply.text)
            check_stop(reply, request)
            error = ""
            return reply
        except TimeoutError:
            error = f"The model was still writing after {_CALL_SECONDS} seconds."
            raise ModelError(error) from None
        except ModelError as failure:
            error = str(failure)
            raise
        finally:
            reply = reply.with_unreported_output()
            await self._writer.submit(
                partial(calls.settle, call=call, reply=reply, cost=price(reply.usage, reply.web_searches), error=error)
            )
