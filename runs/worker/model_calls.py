"""Model calls: budgeted, retried in this one place, and recorded."""

import asyncio
import hashlib
import logging
import os
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from weakref import WeakKeyDictionary

from django.conf import settings

from runs.actions import calls
from runs.actions.calls import HeldUp
from runs.actions.change import Change
from runs.actions.leases import LeaseLost
from runs.engine.llm.model import Busy, Model, ModelError, ModelRequest, Reply, Role, Unavailable, check_stop
from runs.engine.llm.prices import Prices
from runs.engine.llm.service import MORE_TIME, VARIABLES, Service
from runs.engine.llm.waiting import PATIENCE_MINUTES, Backoff, tool_clocks_stopped
from runs.engine.values import counted, shorten
from runs.models import Call, Progress
from runs.state.usage import waiting_key
from runs.worker.writer import Writer

logger = logging.getLogger("agentui")
_TRIES = 3
_FIRST_PAUSE = 0.5
# These two are multiples of the time for which the service may send nothing at all.
_WHOLE_CALL = 5
# A model that thinks in silence sends only pings, just as a stalled stream may, so this cannot be much shorter.
_STALL = 2.5
_STOPPED = "The call was stopped before its end."
# For each run, by its writer: set when the next of its calls ends, which frees that call's reservation.
_next_ends: WeakKeyDictionary[Writer, asyncio.Event] = WeakKeyDictionary()
# The calls that wait for room in the day's budget stand in this line, and only the first one asks the database.
_line_for_daily_budget = asyncio.Lock()
_DAILY_BUDGET_POLL = 0.5
_WAITING_FOR_BUDGET = "What is left of today's budget is reserved for other calls. Waiting for some of them to end."


def current_model() -> Model | None:
    """None if the installation is offline. It never raises: a model that cannot be set up fails each call instead."""
    config = settings.AGENTUI
    if (service := config.service) is None:
        return None
    names: dict[Role, str] = {"planner": config.model, "fast": config.fast_model}
    if missing := service.provider.missing_extra():
        return _Unusable(names, missing)
    try:
        return _claude(os.getpid(), service, config.model, config.fast_model)
    except Exception as error:
        logger.exception("The client for the model could not be set up.")
        return _Unusable(
            names,
            f"The client for the model could not be set up ({type(error).__name__}: {shorten(str(error), 300)}). "
            f"Check {VARIABLES[service.provider].address}, the proxy variables (such as ALL_PROXY) and SSL_CERT_FILE, "
            "and restart.",
        )


@cache
def _claude(pid: int, service: Service, planner: str, fast: str) -> Model:
    """The client for the model. Each process gets its own, so that no connection is shared across a fork."""
    from runs.engine.llm.claude import Claude  # takes seconds, and offline installations never need it

    return Claude(service, {"planner": planner, "fast": fast})


@dataclass(frozen=True)
class _Unusable:
    """Takes the place of a model whose client could not be set up, and fails every call."""

    names: dict[Role, str]
    reason: str

    def name(self, role: Role) -> str:
        return self.names[role]

    def stream(self, request: ModelRequest) -> AsyncGenerator[Reply, None]:
        raise ModelError(self.reason)

    async def look_up(self, role: Role) -> None:
        raise ModelError(self.reason)


async def pause_run(writer: Writer, error: Unavailable) -> None:
    """A model that cannot be asked is no fault of the plan, so the run is paused for a person, and not replanned."""

    def pause(c: Change) -> None:
        c.pause_for(f"{error}\nResume the run to try again.")
        writer.behind = True  # so that the executor reads the run again, and starts nothing more

    with suppress(LeaseLost):
        await writer.submit(pause)


@dataclass(eq=False)
class _Question:
    """One request, through all the tries that it takes."""

    key: str
    request: ModelRequest
    show: bool
    backoff: Backoff = field(default_factory=Backoff)
    reply: Reply | None = None  # so far, in this try. None for as long as the service turns it away


class Asker:
    """The `ask` of one step, or of the planner. Keys are repeated only within `series`.

    A try that a busy service turns away costs nothing. So all such tries share one reservation and one pair of events,
    and count as one call. Any other try is a call of its own.
    """

    def __init__(
        self, writer: Writer, model: Model, step: int | None, series: str, alternative: int | None = None
    ) -> None:
        self._writer = writer
        self._model = model
        self._step = step
        self._alternative = alternative
        self._series = f"{series} of alternative {alternative}" if alternative else series
        planner = Progress.of_alternative(alternative) if alternative else Progress.PLANNER
        self._shown_as = planner if step is None else step
        self._notices: dict[_Question, str] = {}

    async def __call__(self, key: str, request: ModelRequest, *, show: bool = False) -> Reply:
        # The request is part of the key: a reply to other material would be the wrong answer.
        key = hashlib.sha256(f"{self._series}\n{key}\n{request.model_dump_json()}".encode()).hexdigest()
        question = _Question(key, request, show)
        try:
            with tool_clocks_stopped():
                return await self._answer(question)
        finally:
            self._end_notice(question)

    async def _answer(self, question: _Question) -> Reply:
        failures = 0
        while True:
            try:
                return await self._call(question)
            except Busy as error:
                await self._wait(question, error)
            except ModelError as error:
                failures += 1
                if not error.retryable or failures == _TRIES:
                    raise
                await asyncio.sleep(_FIRST_PAUSE * 2 ** (failures - 1))

    async def _call(self, question: _Question) -> Reply:
        """Reserve, ask and record. Raises Busy only if the service broke off a reply that has to be paid for."""
        request, prices = question.request, calls.current_prices()
        call = await self._reserve(question, prices)
        if isinstance(call, Reply):
            return call

        error, earlier_tries = _STOPPED, question.backoff.tries
        try:
            reply = await self._receive_when_served(question)
            check_stop(reply, request)
            error = ""
            return reply
        except ModelError as failure:
            error = str(failure)
            raise
        finally:
            used = question.reply.with_unreported_output() if question.reply else None
            await self._settle(call, used, prices, error, question.backoff.tries - earlier_tries)

    async def _reserve(self, question: _Question, prices: Prices) -> Call | Reply:
        """Wait for as long as only the reservations of other calls are in the way."""
        while True:
            another_ended = _next_ends.setdefault(self._writer, asyncio.Event())
            answer = await self._try_to_reserve(question, prices)
            if answer is HeldUp.BY_DAY:
                self._show_notice(question, _WAITING_FOR_BUDGET)
                async with _line_for_daily_budget:
                    # Other processes free reservations too, so there is no event to wait for.
                    while (answer := await self._try_to_reserve(question, prices)) is HeldUp.BY_DAY:  # noqa: ASYNC110
                        await asyncio.sleep(_DAILY_BUDGET_POLL)
                self._end_notice(question)
            if not isinstance(answer, HeldUp):
                return answer
            await another_ended.wait()

    async def _try_to_reserve(self, question: _Question, prices: Prices) -> Call | Reply | HeldUp:
        request, name = question.request, self._model.name(question.request.role)
        operation = partial(
            calls.reserve,
            step=self._step,
            alternative=self._alternative,
            key=question.key,
            model=name,
            request=request,
            prices=prices,
        )
        reserving = asyncio.ensure_future(self._writer.submit(operation))
        try:
            return await asyncio.shield(reserving)
        except asyncio.CancelledError:
            # The writer reserves all the same. Left standing, that would hold up other calls and then be charged.
            with suppress(ModelError, LeaseLost):
                if isinstance(call := await reserving, Call):
                    await self._settle(call, None, prices, _STOPPED)
            raise

    async def _settle(self, call: Call, reply: Reply | None, prices: Prices, error: str, turned_away: int = 0) -> None:
        try:
            await self._writer.submit(lambda c: calls.settle(c, call, reply, prices, error, turned_away))
        finally:
            if ended := _next_ends.pop(self._writer, None):
                ended.set()

    async def _receive_when_served(self, question: _Question) -> Reply:
        while True:
            try:
                return await self._receive(question)
            except Busy as error:
                if question.reply and (question.reply.text or question.reply.web_searches):
                    raise
                question.reply = None
                await self._wait(question, error)

    async def _receive(self, question: _Question) -> Reply:
        question.reply = Reply()
        now = asyncio.get_running_loop().time
        call_seconds, stall_seconds = (settings.AGENTUI.model_timeout * each for each in (_WHOLE_CALL, _STALL))
        try:
            async with (
                asyncio.timeout(call_seconds),
                asyncio.timeout(stall_seconds) as stall,
                aclosing(self._model.stream(question.request)) as stream,
            ):
                async for reply in stream:
                    question.reply = reply
                    if not stall.expired():
                        stall.reschedule(now() + stall_seconds)
                    self._end_notice(question)
                    if question.show:
                        self._writer.show(self._shown_as, reply.text)
        except TimeoutError:
            if stall.expired():
                raise ModelError(
                    f"The model's reply stood still for {stall_seconds:,g} seconds. {MORE_TIME}", retryable=True
                ) from None
            raise ModelError(f"The model was still writing after {call_seconds:,g} seconds. {MORE_TIME}") from None
        return question.reply

    async def _wait(self, question: _Question, error: Busy) -> None:
        """Say on the page why, and sleep until the next try. Raises Unavailable."""
        pause = question.backoff.pause_after(error)
        notice = (
            f"{error} Waiting to try again, for up to {counted(PATIENCE_MINUTES, 'minute')} in all "
            f"(tried {counted(question.backoff.tries, 'time')} so far)."
        )
        self._show_notice(question, notice)
        await asyncio.sleep(pause)

    def _show_notice(self, question: _Question, notice: str) -> None:
        self._notices[question] = notice
        self._writer.show(waiting_key(self._step), notice)

    def _end_notice(self, question: _Question) -> None:
        """A step can have several calls under way. Its notice stays for as long as any of them waits."""
        if self._notices.pop(question, None):
            self._writer.show(waiting_key(self._step), next(iter(self._notices.values()), ""))
