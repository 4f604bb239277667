import asyncio
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field

from runs.engine.cuts import Cut
from runs.engine.documents.exchange import Request, Unreadable
from runs.engine.documents.reading import read_document
from runs.engine.policy.schema import Policy
from runs.engine.retry_after import retry_after
from runs.engine.schemas import hint
from runs.engine.text import NotPlainText, NotText, is_document, repair
from runs.engine.toolkit.bodies import body_text, read_body
from runs.engine.toolkit.display import Display, Format, format_of_file
from runs.engine.toolkit.errors import ToolError, Unanswered
from runs.engine.toolkit.http import OutgoingRequest, Response, status_line, unconfirmed
from runs.engine.toolkit.targets import Destination, Target
from runs.engine.toolkit.tool import Arguments, BuiltIn, Need, ToolContext, schema_of
from runs.engine.values import Json, as_text, dumps, shorten, storable

_RETRYABLE = (408, 429, 500, 503)
# A gateway passed the request on, and itself got no answer.
_LOST_ON_THE_WAY = (502, 504, 520, 524)
_LONGEST_RETRY_AFTER = 120


class AddressArguments(Arguments):
    url: str | None = Field(None, max_length=8_000, description="An address on a host that the policy lists.")
    endpoint: str | None = Field(None, description="In place of `url`: the name of one of the policy's endpoints.")


class GetArguments(AddressArguments):
    format: Literal["text"] | None = Field(
        None, description="The readable text of a page, without its markup and menus, or the text of a document."
    )


class RequestArguments(AddressArguments):
    method: Literal["POST", "PUT", "PATCH", "DELETE", "GET"] = Field(description="The HTTP method.")
    payload: Any = Field(None, alias="json", description="The body, sent as JSON.")


class Answer(BaseModel):
    status: int
    body: Any = Field(description="Parsed if it is JSON, and otherwise text.")
    redirected_to: str | None = Field(
        None, description="Only after a redirect: the address that answered.", exclude_if=lambda place: place is None
    )


H = TypeVar("H", bound=AddressArguments)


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

    def display(self, args: Mapping[str, Json], output: Json) -> Display:
        answer = Answer.model_validate(output)
        moved = f" from `{answer.redirected_to}`" if answer.redirected_to else ""
        address = answer.redirected_to or args.get("url", "")
        usual = Format.DOCUMENT if args.get("format") == "text" else Format.BY_SHAPE
        format = format_of_file(address.partition("?")[0], usual)
        return Display(answer.body, format, f"Answered {status_line(answer.status)}{moved}.")

    async def _send(self, request: OutgoingRequest, context: ToolContext, *, as_readable: bool = False) -> Answer:
        response, target = await context.http.send(request), request.target
        is_success = 200 <= response.status < 300
        readable = await _readable_text(response, target, context) if as_readable and is_success else None
        if self.side_effect and is_success and response.redirected_to and response.is_web_page:
            raise unconfirmed(response)  # it may be a sign-in page
        try:
            # In a thread, because megabytes take long enough to hold up the other runs.
            body = await asyncio.to_thread(
                lambda: storable(readable or read_body(response), lambda text: context.mask(target.hide(text)))
            )
        except NotText as error:
            body = f"[{len(response.body):,} bytes that are not text]"
            if is_success and not self.side_effect:
                advice = " For a document's text, set `format` to `text`." * isinstance(error, NotPlainText)
                raise ToolError(f"`{target.host}` answered with a binary file, which is not text.{advice}") from None
        if not is_success:
            raise self._failure(response, target, body)
        return Answer(status=response.status, body=body, redirected_to=response.redirected_to)

    def _failure(self, response: Response, target: Target, body: Json) -> ToolError:
        said, wait = shorten(as_text(body), 300), retry_after(response.headers)
        asks = f" and asks for a wait of {wait:,.0f} seconds" if wait else ""
        message = f"`{target.host}` answered {status_line(response.status)}{asks}{f': {said}' if said else '.'}"
        is_lost = response.status in _LOST_ON_THE_WAY
        if is_lost and self.side_effect:
            return Unanswered(message)
        if wait and wait > _LONGEST_RETRY_AFTER:
            return ToolError(message)  # retrying any sooner would go against the server's request
        return ToolError(message, retryable=is_lost or response.status in _RETRYABLE, retry_after=wait)


async def _readable_text(response: Response, target: Target, context: ToolContext) -> str | None:
    """The text of a page or a document, or None for any other answer."""
    data, is_page = response.body, not is_document(response.body)
    if is_page and not response.is_web_page:
        return None
    if response.is_cut:
        raise ToolError(f"The answer of `{target.host}` is larger than {len(data) // 10**6} MB, too large to read.")
    if is_page:
        data = repair(await asyncio.to_thread(body_text, response)).encode()
    try:
        reading = await read_document(data, Request(is_web_page=is_page))
    except Unreadable as error:
        raise ToolError(f"The answer of `{target.host}` {error}.") from None
    if reading.missing:
        context.note_cut(Cut.NOT_TEXT)
    return reading.text


def _target(url: str | None, endpoint: str | None, policy: Policy) -> Target:
    return Target.of_endpoint(endpoint or "", policy) if url is None else Target.of_url(url)


class HttpGet(_HttpTool[GetArguments]):
    name = "http_get"
    verb = "Fetch"
    description = "Fetch a page or an API's answer. Give `url` or `endpoint`."
    arguments = GetArguments

    async def run(self, args: GetArguments, context: ToolContext) -> Answer:
        request = OutgoingRequest("GET", _target(args.url, args.endpoint, context.policy), {})
        return await self._send(request, context, as_readable=args.format == "text")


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
        return await self._send(OutgoingRequest(args.method, target, headers, body), context)
