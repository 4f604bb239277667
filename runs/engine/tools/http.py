import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field

from runs.engine.policy.schema import Policy
from runs.engine.schemas import hint
from runs.engine.text import NotText, decode
from runs.engine.toolkit.errors import ToolError, Unanswered
from runs.engine.toolkit.http import Request, Response, status_line
from runs.engine.toolkit.targets import Destination, Target
from runs.engine.toolkit.tool import Arguments, BuiltIn, Need, ToolContext, schema_of
from runs.engine.values import Json, as_text, dumps, shorten, storable

_PASSING = (408, 429, 500, 503)
# A gateway passed the request on, and itself got no answer.
_LOST_ON_THE_WAY = (502, 504, 520, 524)


class GetArguments(Arguments):
    url: str | None = Field(None, max_length=8_000, description="An address on a host that the policy lists.")
    endpoint: str | None = Field(None, description="In place of `url`: the name of one of the policy's endpoints.")


class RequestArguments(GetArguments):
    method: Literal["POST", "PUT", "PATCH", "DELETE", "GET"] = Field(description="The HTTP method.")
    payload: Any = Field(None, alias="json", description="The body, sent as JSON.")


class Answer(BaseModel):
    status: int
    body: Any = Field(description="Parsed if it is JSON, and otherwise text.")


H = TypeVar("H", bound=GetArguments)


class _HttpTool(BuiltIn[H]):
    output = schema_of(Answer)
    timeout = 60
    one_of = ("url", "endpoint")

    def faults(self, args: Mapping[str, Json], policy: Policy) -> Iterator[tuple[str, str]]:
        if "endpoint" in args and (name := args["endpoint"]) not in policy.endpoints:
            yield "endpoint", f"The policy's [endpoints] have no `{shorten(name)}`{hint(name, policy.endpoints)}."
        if "url" in args:
            try:
                Target.of_url(args["url"])
            except ToolError as error:
                yield "url", str(error)

    def uses_network(self, args: Mapping[str, Json], policy: Policy) -> bool:
        return True

    def destinations(self, args: Mapping[str, Json], policy: Policy) -> list[Destination]:
        # A plan can be checked where an endpoint's variables are not set. Preflight then finds that out.
        with suppress(ToolError, KeyError):
            target = _target(args.get("url"), args.get("endpoint"), policy)
            return [target.judge("url" if "url" in args else "endpoint", policy)]
        return []

    def needs(self, args: Mapping[str, Json]) -> list[Need]:
        return [Need("endpoint", args["endpoint"])] if "endpoint" in args else []

    async def _send(self, request: Request, context: ToolContext) -> Answer:
        response, target = await context.http.send(request), request.target
        is_success = 200 <= response.status < 300
        try:
            body = storable(_body(response), lambda text: context.mask(target.hide(text)))
        except NotText:
            body = f"[{len(response.body):,} bytes that are not text]"
            if is_success and not self.side_effect:
                raise ToolError(f"`{target.host}` answered with a binary file, which is not text.") from None
        if not is_success:
            said = shorten(as_text(body), 300)
            message = f"`{target.host}` answered {status_line(response.status)}{f': {said}' if said else '.'}"
            if response.status in _LOST_ON_THE_WAY:
                raise Unanswered(message)
            raise ToolError(message, passing=response.status in _PASSING)
        return Answer(status=response.status, body=body)


def _target(url: str | None, endpoint: str | None, policy: Policy) -> Target:
    return Target.of_endpoint(endpoint or "", policy) if url is None else Target.of_url(url)


def _body(response: Response) -> Json:
    try:
        text = response.body.decode(response.charset or "", "replace").removeprefix("\ufeff")
    except (LookupError, ValueError):
        text = decode(response.body).raw
    if response.headers.get("content-type", "").split(";")[0].strip().lower().endswith("json"):
        with suppress(ValueError, RecursionError):
            return storable(json.loads(text))
    return text


class HttpGet(_HttpTool[GetArguments]):
    name = "http_get"
    description = "Fetch a page or an API's answer. Give `url` or `endpoint`."
    arguments = GetArguments

    async def run(self, args: GetArguments, context: ToolContext) -> Answer:
        return await self._send(Request("GET", _target(args.url, args.endpoint, context.policy), {}), context)


class HttpRequest(_HttpTool[RequestArguments]):
    name = "http_request"
    description = "Send a request that may change something, such as a post to a webhook. Give `url` or `endpoint`."
    arguments = RequestArguments
    side_effect = True

    async def run(self, args: RequestArguments, context: ToolContext) -> Answer:
        target = _target(args.url, args.endpoint, context.policy)
        headers, body = {"Idempotency-Key": await context.idempotency_key()}, None
        if "payload" in args.model_fields_set:
            headers["Content-Type"], body = "application/json", dumps(args.payload).encode()
        return await self._send(Request(args.method, target, headers, body), context)
