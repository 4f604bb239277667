"""An external run, as a context manager."""

import json
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from contextvars import ContextVar, Token
from functools import partial
from traceback import format_exception_only
from typing import Any, NamedTuple, Self

from agentui.client.connection import Api, JsonObject
from agentui.client.errors import AgentuiError, ApiError, NotApproved
from agentui.client.loop_wire import LoopWire
from agentui.client.offers import described, offer
from agentui.client.plans import ApprovedPlan, logger, wait_for_approval
from agentui.client.values import as_json
from agentui.client.wire import Wire, complete

_current: ContextVar["Run"] = ContextVar("agentui_run")
_SECONDS_TO_REPORT, _SECONDS_TO_FINISH = 5, 60
_MOST_SENT, _KEPT_OF_A_CUT = 2_000_000, 100_000  # characters


class Outcome(NamedTuple):
    output: Any = None
    error: str | None = None

    @classmethod
    def of_exception(cls, error: BaseException) -> "Outcome":
        return cls(error="".join(format_exception_only(error)).strip())

    async def send(self, with_it: Callable[[Any, str | None], Awaitable[object]]) -> None:
        """One that is too large or too deep for the server is sent as the beginning of its text."""
        error, text = self.error and self.error[:_KEPT_OF_A_CUT], json.dumps(self.output)
        try:
            if len(text) <= _MOST_SENT:
                await with_it(self.output, error)
                return
        except ApiError as refusal:
            if refusal.status not in (413, 422):
                raise
        text = self.output if isinstance(self.output, str) else text
        cut = f"… (cut from {len(text):,} characters)" if len(text) > _KEPT_OF_A_CUT else ""
        await with_it(text[:_KEPT_OF_A_CUT] + cut, error)


class Run:
    """One job of your agent. Inside `with` or `async with`, every gated call is asked about in this run.

    With a `plan`, entering waits until that is approved or raises NotApproved, and `run.plan` is the approved one.
    Leaving finishes the run with `run.result`, or as failed on an exception, which is raised on.

    `tools` are offered at the start. `timeout` limits each wait for a person, in seconds. The same `key` gives the same
    run again. `notify` is given each line for whoever watches, such as where a review waits; by default those are
    logged as warnings. `settings` are those of `Connection`, such as `url` and `token`.
    """

    id: int

    def __init__(
        self,
        task: str,
        plan: Any = None,
        *,
        project: str | None = None,
        tools: Iterable[Any] = (),
        key: str | None = None,
        timeout: float | None = None,
        notify: Callable[[str], object] = logger.warning,
        **settings: Any,
    ) -> None:
        self.plan: ApprovedPlan | None = None
        self.result: Any = None
        self.timeout = timeout
        self._submission: JsonObject = {"task": task, "plan": plan, "project": project, "key": key}
        self._tools, self._api = list(tools), Api(Wire(), notify=notify, **settings)
        self._offered: set[str] = set()
        self._unreported: dict[str, Outcome | None] = {}  # by the call's key. None: it is to be withdrawn
        self._entered: Token[Run] | None = None

    @staticmethod
    def current() -> "Run":
        if (run := _current.get(None)) is None:
            raise AgentuiError(
                "A gated tool was called outside a run, so it was not run. Call it inside `with Run(task):`. "
                "A thread that you start needs that context too: start it with `contextvars.copy_context().run`."
            )
        return run

    @property
    def url(self) -> str:
        """The run's page."""
        return f"{self._api.url}/runs/{self.id}"

    def __enter__(self) -> Self:
        complete(self._begin(Wire()))
        self._entered = _current.set(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._leave()
        complete(self._end(Wire(), error))

    async def __aenter__(self) -> Self:
        await self._begin(LoopWire())
        self._entered = _current.set(self)
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._leave()
        await self._end(LoopWire(), error)

    def _leave(self) -> None:
        with suppress(ValueError):  # a generator can be closed in another context than it began in
            if self._entered:
                _current.reset(self._entered)

    def api_on(self, wire: Wire) -> Api:
        return self._api.on(wire)

    async def _begin(self, wire: Wire) -> None:
        if hasattr(self, "id"):
            raise AgentuiError(f"Run {self.id} has been entered already. Make a new `Run` for each job.")
        if self._tools:
            await self.offer(wire, {each["name"]: each for each in map(described, self._tools)})
        run = await self.api_on(wire).submit(external=True, **self._submission)
        self.id, self._submission["project"] = run["id"], run["project"]
        self._api.has_answered = True
        if self._submission["plan"] is not None:
            try:
                self.plan = await wait_for_approval(self.api_on(wire), run, self.timeout)
            except BaseException as error:
                await self._end(wire, error)  # so that nobody reviews a plan for which no agent waits
                raise
        elif run["status"] not in ("running", "waiting"):
            raise NotApproved(f"This key is that of run {self.id}, which is {run['status']}.", self.id, run["status"])

    async def _end(self, wire: Wire, error: BaseException | None) -> None:
        """A failure to finish is only told, since it must not hide the job's own result or exception."""
        api, is_stopped = self.api_on(wire), error is not None and not isinstance(error, Exception)
        has_failed = error is not None and not (isinstance(error, SystemExit) and not error.code)
        failure = Outcome.of_exception(error).error if error is not None and has_failed else None
        seconds = 0 if is_stopped else min(_SECONDS_TO_FINISH, api.patience)
        try:
            await self.catch_up(wire, seconds)
            await Outcome(as_json(self.result), failure).send(partial(api.finish, self.id, timeout=seconds))
        except Exception as fault:
            api.notify(f"Run {self.id} could not be finished, so it will expire. {fault}")

    async def offer(
        self, wire: Wire, tools: Mapping[str, Any], describe: Callable[[Any], JsonObject] = described
    ) -> None:
        """Offer those of the tools, given by name, that this run has not offered. A failure is only told."""
        new, api = [tool for name, tool in tools.items() if name not in self._offered], self.api_on(wire)
        self._offered.update(tools)
        try:
            entries = await wire.work(lambda: list(map(describe, new))) if new else []
            answers = await offer(api, entries, self._submission["project"], until=0)  # one try
        except Exception as fault:
            api.notify(f"The tools could not be offered. {fault}")
            return
        for answer in (each for each in answers if each["state"] in ("waiting", "refused")):
            api.notify(f"{answer['name']}: {answer['message']}")

    def withdraw_later(self, key: str) -> None:
        self._unreported[key] = None

    async def report(self, wire: Wire, key: str, outcome: Outcome | None) -> None:
        """No outcome withdraws the call. What cannot be sent now is sent before the next call, or at the end."""
        self._unreported[key] = outcome
        try:
            await self._send(wire, key, _SECONDS_TO_REPORT)
        except Exception as fault:
            self._api.notify(f"A call's result could not be reported yet. {fault}")

    async def catch_up(self, wire: Wire, timeout: float | None = None) -> None:
        """Send the results that are left, since a step that depends on one of them would count as a departure."""
        for key in list(self._unreported):
            await self._send(wire, key, timeout)

    async def _send(self, wire: Wire, key: str, timeout: float | None) -> None:
        api, outcome = self.api_on(wire), self._unreported.get(key)
        try:
            if outcome:
                await outcome.send(partial(api.report, self.id, key, timeout=timeout))
            elif key in self._unreported:
                await api.withdraw(self.id, key, timeout)
        except ApiError as refusal:
            if refusal.is_temporary:
                raise
            if outcome:  # a call that is withdrawn may never have arrived
                api.notify(f"A call's result was not taken. {refusal}")
        self._unreported.pop(key, None)
