"""The API's calls. Claude Code's hook starts anew for every call, so this must stay quick to import."""

import json
import math
import os
import time
from collections.abc import Callable, Coroutine, Set
from contextlib import suppress
from copy import copy
from functools import wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeAlias, TypeVar
from urllib.parse import quote, urlsplit

from agentui.client.errors import AgentuiError, ApiError, Unreachable
from agentui.client.wire import Reply, Request, Wire, complete

JsonObject: TypeAlias = dict[str, Any]
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_USUAL_URL = "http://127.0.0.1:8000"
_SECONDS_TO_ANSWER = 30
_LONGEST_WAIT = 25  # proxies end a request that is silent for longer
_RETRY_SECONDS, _SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 0.1, 2.0
_TEMPORARY = (408, 500, 502, 503, 504)
_OF_A_RUN = frozenset({"id", "status", "steps", "findings"})


class Answer(NamedTuple):
    """What the gate says about a call. Make it only if it `is_allowed`, and then with these `args`."""

    decision: str  # allow, deny or pending
    args: JsonObject
    message: str

    @property
    def is_allowed(self) -> bool:
        return self.decision == "allow"


def new_key() -> str:
    return os.urandom(16).hex()


class Api:
    """The calls as coroutines, on either kind of wire. `Connection` describes the settings."""

    def __init__(
        self,
        wire: Wire,
        url: str | None = None,
        token: str | None = None,
        *,
        patience: float = 600,
        first_patience: float = 0,
        deadline: float = math.inf,
        notify: Callable[[str], object] = lambda line: None,
    ) -> None:
        self.wire, self.notify = wire, notify
        self.url = _origin(url or os.environ.get("AGENTUI_URL", "").strip() or _USUAL_URL)
        self.token = (os.environ.get("AGENTUI_TOKEN", "") if token is None else token).strip()
        if not (self.token and self.token.isascii() and self.token.isprintable()):
            raise AgentuiError("Set AGENTUI_TOKEN to an API token. `agentui token NAME` makes one, on the server.")
        self.patience, self.deadline = patience, deadline
        self._first_patience, self.has_answered = first_patience, False

    def on(self, wire: Wire) -> "Api":
        """The same server and settings, on another wire."""
        other = copy(self)
        other.wire = wire
        return other

    async def submit(self, /, task: str, *, key: str | None = None, **fields: Any) -> JsonObject:
        """Start a run. `fields` are those of `POST /runs`, and None leaves one out. The same key gives the same run."""
        body = {"task": task} | {name: value for name, value in fields.items() if value is not None}
        return await self.request("POST", "/runs", body, key=key or new_key(), expect=_OF_A_RUN)

    async def run(self, run: int) -> JsonObject:
        return await self.request("GET", f"/runs/{run}", expect=_OF_A_RUN)

    async def wait_while(
        self, run: JsonObject, goes_on: Callable[[JsonObject], bool], timeout: float | None = None
    ) -> JsonObject:
        """Read the run again for as long as `goes_on(run)`. If the time is up first, that is still true of it."""
        until, pause = self._until(timeout), _SHORTEST_PAUSE
        while goes_on(run) and (left := until - time.monotonic()) > 0:
            await self.wire.sleep(min(pause, left))
            run = await self.request("GET", f"/runs/{run['id']}", expect=_OF_A_RUN, until=until)
            pause = min(pause * 1.2, _LONGEST_PAUSE)
        return run

    async def ask(
        self, run: int, key: str, tool: str, args: JsonObject, timeout: float | None = None, old_text: str | None = None
    ) -> Answer:
        """Ask about a call, and get the answer as it stands. `timeout` limits the wait for a server that is away."""
        body = {"key": key, "tool": tool, "args": args} | ({} if old_text is None else {"old_text": old_text})
        return await self._answer("POST", f"/runs/{run}/calls", body, until=self._until(timeout))

    async def wait(self, run: int, key: str, timeout: float | None = None) -> Answer:
        """Wait for the decision on a call. If the time is up first, the answer is `pending`."""
        until = self._until(timeout)
        while True:
            seconds = max(min(until - time.monotonic(), _LONGEST_WAIT), 0)
            path = f"{_path_of(run, key)}?wait={seconds:.2f}"
            answer = await self._answer("GET", path, None, until=until, held=seconds)
            if answer.decision != "pending" or time.monotonic() >= until:
                return answer

    async def decide(self, run: int, key: str, tool: str, args: JsonObject, timeout: float | None = None) -> Answer:
        """`ask`, and then `wait` if the call is pending. `notify` is told where it waits."""
        until = self._until(timeout)
        answer = await self.ask(run, key, tool, args, timeout)
        if answer.decision != "pending":
            return answer
        self.notify(f"{tool}: {answer.message}")
        return await self.wait(run, key, until - time.monotonic())

    async def report(
        self, run: int, key: str, output: Any = None, error: str | None = None, timeout: float | None = None
    ) -> None:
        """Say what an allowed call gave, or why it failed."""
        body = {"output": output, "error": error}
        await self._answer("POST", f"{_path_of(run, key)}/result", body, until=self._until(timeout))

    async def withdraw(self, run: int, key: str, timeout: float | None = None) -> None:
        """Say that the agent no longer waits for a call and has not made it, so that it leaves the inbox."""
        await self._answer("POST", f"{_path_of(run, key)}/withdrawal", None, until=self._until(timeout))

    async def finish(
        self, run: int, result: Any = None, error: str | None = None, timeout: float | None = None
    ) -> JsonObject:
        """End an external run, as failed if there is an error. One that has ended already stays as it is."""
        body, until = {"result": result, "error": error}, self._until(timeout)
        try:
            return await self.request("POST", f"/runs/{run}/finish", body, expect=_OF_A_RUN, until=until)
        except ApiError as refusal:
            if refusal.code != "wrong_state":
                raise
        return await self.request("GET", f"/runs/{run}", expect=_OF_A_RUN, until=until)

    async def request(
        self,
        method: str,
        path: str,
        body: JsonObject | None = None,
        *,
        key: str | None = None,
        expect: Set[str] = frozenset(),
        until: float = math.inf,
        held: float = 0,
    ) -> JsonObject:
        """Any call under /api/v1 that is safe to send twice.

        The answer must have the fields in `expect`. There are no more tries after `until`. The server may take `held`
        seconds longer than usual.
        """
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        headers |= {"Idempotency-Key": key} if key else {}
        request = Request(method, f"{self.url}/api/v1{path}", headers, _encoded(body), 0)
        return self._read(await self._keep_trying(request, min(until, self.deadline), held), expect)

    async def _keep_trying(self, request: Request, until: float, held: float) -> Reply:
        patience = self.patience if self.has_answered else self._first_patience
        lost_at, may_have_arrived, held_until = None, False, time.monotonic() + held
        while True:
            now = time.monotonic()
            # A moment past the deadline, since an answer that the server holds until then is still on its way.
            timeout = min(max(held_until - now, 0) + _SECONDS_TO_ANSWER, max(self.deadline - now, 0) + 1)
            try:
                reply = await self.wire.exchange(request._replace(timeout=timeout))
                if reply.status in _TEMPORARY or (reply.status == 429 and "code" not in _parsed(reply)):
                    raise Unreachable(f"status {reply.status}", may_have_arrived=True)
            except Unreachable as fault:
                now, may_have_arrived = time.monotonic(), may_have_arrived or fault.may_have_arrived
                if now + _RETRY_SECONDS > min(until, (lost_at or now) + patience):
                    raise Unreachable(self._why_gave_up(fault, now - (lost_at or now)), may_have_arrived) from None
                if lost_at is None:
                    lost_at = now
                    self.notify(f"Lost the server ({fault}). Trying again.")
                await self.wire.sleep(_RETRY_SECONDS)
            else:
                if lost_at is not None:
                    self.notify("The server is back.")
                return reply

    def _why_gave_up(self, fault: Unreachable, seconds: float) -> str:
        if self.has_answered:
            return f"{self.url} has not answered for {max(seconds, 1):.0f} s ({fault}). Gave up."
        advice = "" if fault.may_have_arrived else " Start one with `agentui serve`, or set AGENTUI_URL."
        return f"No server answers at {self.url} ({fault}).{advice}"

    def _read(self, reply: Reply, expect: Set[str]) -> JsonObject:
        body = _parsed(reply)
        if 200 <= reply.status < 300 and body and expect <= body.keys():
            self.has_answered = True
            return body
        if body.get("code") == "unauthorized":
            message = f"{self.url} does not know AGENTUI_TOKEN. `agentui token NAME` makes a new one."
            raise ApiError(message, "unauthorized", reply.status)
        if reply.status >= 400 and {"code", "message"} <= body.keys():
            raise ApiError(f"The server refused: {body['message']}", str(body["code"]), reply.status)
        if 300 <= reply.status < 400:
            raise AgentuiError(f"{self.url} redirects, and the token is sent nowhere else. Check AGENTUI_URL.")
        raise AgentuiError(f"{self.url} does not answer as agentui does (status {reply.status}). Check AGENTUI_URL.")

    async def _answer(self, method: str, path: str, body: JsonObject | None, until: float, held: float = 0) -> Answer:
        given = await self.request(method, path, body, expect=set(Answer._fields), until=until, held=held)
        return Answer(given["decision"], given["args"], given["message"])

    def _until(self, timeout: float | None) -> float:
        return self.deadline if timeout is None else min(self.deadline, time.monotonic() + timeout)


def _blocking(
    call: Callable[Concatenate[Api, _Arguments], Coroutine[Any, Any, _Result]],
) -> Callable[Concatenate["Connection", _Arguments], _Result]:
    @wraps(call)
    def method(self: "Connection", /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        return complete(call(self.api, *args, **kwargs))

    return method


class Connection:
    """Speaks to the server at `url` with `token`, which are by default AGENTUI_URL and AGENTUI_TOKEN.

    Once the server has answered, a request waits for up to `patience` seconds (600) through a restart, and before that
    for `first_patience` (0). Nothing waits more than a second past `deadline`, a moment of `time.monotonic()`. `notify`
    is given a line when the server is lost or back, and when a call waits. Every failure is an `AgentuiError`.
    """

    def __init__(self, url: str | None = None, token: str | None = None, **settings: Any) -> None:
        self.api = Api(Wire(), url, token, **settings)
        self.url, self.token = self.api.url, self.api.token

    submit = _blocking(Api.submit)
    run = _blocking(Api.run)
    wait_while = _blocking(Api.wait_while)
    ask = _blocking(Api.ask)
    wait = _blocking(Api.wait)
    decide = _blocking(Api.decide)
    report = _blocking(Api.report)
    withdraw = _blocking(Api.withdraw)
    finish = _blocking(Api.finish)
    request = _blocking(Api.request)


def _origin(text: str) -> str:
    url = text.lower().rstrip("/")
    with suppress(ValueError):
        parts = urlsplit(url)
        is_plain = url.isprintable() and not set(url.partition("://")[2]) & set("/?#@ ")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and is_plain:
            return url
    raise AgentuiError("AGENTUI_URL must be a scheme and a host with no path, such as https://agentui.example.com.")


def _path_of(run: int, key: str) -> str:
    return f"/runs/{run}/calls/{quote(key, safe='')}"


def _encoded(body: JsonObject | None) -> bytes | None:
    try:
        return None if body is None else json.dumps(body, allow_nan=False).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise AgentuiError(f"The request cannot be sent as JSON: {error}.") from None


def _parsed(reply: Reply) -> JsonObject:
    with suppress(ValueError, RecursionError):
        if isinstance(body := json.loads(reply.body), dict):
            return body
    return {}
