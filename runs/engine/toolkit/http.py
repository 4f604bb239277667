"""The only way from a tool to the network. Each hop is judged by the policy, and so is the address that it leads to."""

import asyncio
import socket
import ssl
from collections.abc import Collection, Mapping
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import cache
from ipaddress import ip_address

import httpx2

from runs.engine.policy.hosts import Address, Host, Hosts
from runs.engine.policy.schema import Policy
from runs.engine.toolkit.errors import ToolError, Unanswered
from runs.engine.toolkit.targets import Target, parse_url
from runs.engine.values import MAX_OUTPUT_BYTES, shorten

_MOST_REDIRECTS = 5
_CONNECT_SECONDS = 10
# Once there is a connection, only the tool's own limit applies. A server may be silent until it has the whole answer.
_TIMEOUT = httpx2.Timeout(None, connect=_CONNECT_SECONDS)
# More than an output may hold in any encoding, so a body that is cut here is also marked as cut.
_MOST_BYTES = 4 * MAX_OUTPUT_BYTES + 8


@dataclass(frozen=True)
class OutgoingRequest:
    method: str
    target: Target
    headers: Mapping[str, str]
    body: bytes | None = None


@dataclass(frozen=True)
class Response:
    status: int
    headers: httpx2.Headers
    body: bytes
    charset: str | None
    redirected_to: str | None = None  # the place that gave this answer, if it is not the one that was asked

    @property
    def is_cut(self) -> bool:
        return len(self.body) >= _MOST_BYTES

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").split(";")[0].strip().lower()

    @property
    def is_json(self) -> bool:
        return self.media_type.endswith("json")

    @property
    def is_web_page(self) -> bool:
        return self.media_type in ("text/html", "application/xhtml+xml")


@dataclass(frozen=True)
class Http:
    policy: Policy
    granted: Collection[str] = ()  # unlisted hosts that an admin has allowed for this call

    async def send(self, request: OutgoingRequest) -> Response:
        """Raises ToolError if the request had no effect, and Unanswered if it may have had."""
        response = await self._exchange(request)
        may_have_acted, hops = False, 0
        while response.status in (301, 302, 303, 307, 308) and "location" in response.headers:
            # These two say "not here, send it there". The others may follow a request that was carried out.
            loses_method = request.method != "GET" and response.status not in (307, 308)
            may_have_acted |= loses_method
            try:
                if (hops := hops + 1) > _MOST_REDIRECTS:
                    raise ToolError(f"That happened more than {_MOST_REDIRECTS} times.")
                request = _redirected(request, response)
                if loses_method and response.status != 303:
                    # Followed, it would be a GET, whose success says nothing of this request.
                    raise ToolError(
                        f"The answer was {status_line(response.status)}, to `{_place(request.target)}`. "
                        "That does not say whether it was carried out: a server that wants a sign-in answers so too."
                    )
                response = replace(await self._exchange(request), redirected_to=_place(request.target))
            except ToolError as error:
                message = f"The request was redirected. {error}"
                if may_have_acted or isinstance(error, Unanswered):
                    raise Unanswered(message) from None
                raise ToolError(message, retryable=error.retryable) from None
        # A 303 points to the request's result, but servers also use it for their sign-in page, which is never JSON.
        if may_have_acted and not (200 <= response.status < 300 and response.is_json):
            raise unconfirmed(response)
        return response

    async def knock(self, target: Target) -> None:
        """Connect, and send nothing. Raises ToolError."""
        for address in await self._addresses(target):
            try:
                async with asyncio.timeout(_CONNECT_SECONDS):
                    _, writer = await asyncio.open_connection(str(address), target.host.port)
            except OSError:
                continue
            writer.close()
            return
        raise ToolError(f"`{target.host}` does not take connections.")

    async def _addresses(self, target: Target) -> list[Address]:
        host, judged = target.host, target.judge("url", self.policy)
        if judged.refusal and not (judged.refusal == "unlisted" and judged.host in self.granted):
            raise ToolError(judged.message)
        return reachable(host, await _look_up(host), self.policy)

    async def _exchange(self, request: OutgoingRequest) -> Response:
        target, reason = request.target, ""
        for address in await self._addresses(target):
            try:
                return await _exchange_with(address, request)
            except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
                reason = _reason(error, target)
            except httpx2.HTTPError as error:
                raise Unanswered(f"`{target.host}` gave no whole answer ({_reason(error, target)}).") from None
        raise ToolError(f"The connection to `{target.host}` failed ({reason}).", retryable=True)


def status_line(status: int) -> str:
    return f"{status} {httpx2.codes.get_reason_phrase(status)}".strip()


def unconfirmed(response: Response) -> Unanswered:
    """For a request whose redirect ended on something that is not known to be its result."""
    return Unanswered(
        f"The request was redirected to `{response.redirected_to}`, which answered {status_line(response.status)} "
        f"({response.media_type or 'no content type'}). That does not say whether the request was carried out."
    )


def reachable(host: Host, addresses: list[Address], policy: Policy) -> list[Address]:
    hosts = Hosts(policy.network.hosts)
    if allowed := [address for address in addresses if hosts.may_reach(host, address)]:
        return allowed
    entry = Host(str(addresses[0]), host.port)
    raise ToolError(f"`{host}` leads to a private address. To allow that, add `{entry}` to network.hosts.")


async def _look_up(host: Host) -> list[Address]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host.name, host.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise ToolError(f"The host `{host}` was not found.", retryable=True) from None
    return list(dict.fromkeys(ip_address(each[4][0]) for each in found))


@cache
def _trust() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


async def _exchange_with(address: Address, request: OutgoingRequest) -> Response:
    """Send to the address that the policy allowed, with no proxy, since a second look-up could give another."""
    url = request.target.url
    headers = {"Host": url.netloc.decode(), "User-Agent": "agentui", "Accept-Encoding": "gzip", **request.headers}
    if request.target.token:
        headers["Authorization"] = f"Bearer {request.target.token}"
    sent = httpx2.Request(
        request.method,
        url.copy_with(host=str(address)),
        headers=headers,
        content=request.body,
        extensions={"sni_hostname": request.target.host.name, "timeout": _TIMEOUT.as_dict()},
    )
    if url.userinfo and not request.target.token:
        sent = next(httpx2.BasicAuth(url.username, url.password).auth_flow(sent))
    # The bare transport follows no redirect, retries nothing, keeps no cookie and logs no URL.
    async with httpx2.AsyncHTTPTransport(verify=_trust()) as transport:
        response, body = await transport.handle_async_request(sent), bytearray()
        async with aclosing(response), aclosing(response.aiter_bytes()) as chunks:
            async for chunk in chunks:
                body += chunk
                if len(body) >= _MOST_BYTES:
                    break
    return Response(response.status_code, response.headers, bytes(body[:_MOST_BYTES]), response.charset_encoding)


def _reason(error: Exception, target: Target) -> str:
    if isinstance(error, httpx2.TimeoutException):
        return "it timed out"
    return shorten(target.hide(str(error)), 160).rstrip(".") or "the connection was lost"


def _place(target: Target) -> str:
    """The URL without its query, where a server may put a signature or a session."""
    return target.hide(str(target.url.copy_with(userinfo=b"", query=None, fragment=None)))


def _redirected(request: OutgoingRequest, response: Response) -> OutgoingRequest:
    before = request.target
    try:
        text = str(before.url.join(response.headers["location"]))
    except (httpx2.InvalidURL, ValueError):
        text = ""
    target = replace(before, url=parse_url(text, "Its new place"))
    if before.url.scheme == "https" and target.url.scheme != "https":
        raise ToolError(f"It would go on to `{target.host}` without encryption.")
    if target.host != before.host:
        target = replace(target, token="")
    if response.status in (307, 308):
        return replace(request, target=target)
    return OutgoingRequest("GET", target, {})
