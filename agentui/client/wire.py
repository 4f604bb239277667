"""One HTTP request and its reply. No redirect is followed, so the token goes only to the address that was given."""

import time
from base64 import b64encode
from collections.abc import Callable, Coroutine
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from ipaddress import ip_address
from typing import Any, NamedTuple, TypeVar
from urllib.parse import SplitResult, unquote, urlsplit

from agentui.client.errors import AgentuiError, Unreachable

_Result = TypeVar("_Result")
FAULTS = (OSError, HTTPException, UnicodeError)
_SECONDS_TO_CONNECT = 10


class Request(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None
    timeout: float


class Reply(NamedTuple):
    status: int
    body: bytes


class Wire:
    """Sends and waits in the caller's thread.

    The client is written once, as coroutines. On this wire they never suspend, so `complete` runs them with no event
    loop. `LoopWire` is the one for asyncio.
    """

    async def exchange(self, request: Request) -> Reply:
        connection = send(request)
        try:
            with connection.getresponse() as response:
                return Reply(response.status, response.read())
        except FAULTS as error:
            raise lost(error, may_have_arrived=True) from None
        finally:
            connection.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def work(self, function: Callable[[], _Result]) -> _Result:
        """Call a function that may block."""
        return function()


def complete(coroutine: Coroutine[Any, Any, _Result]) -> _Result:
    """Run a coroutine that waits only on a plain `Wire`."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: _Result = end.value
        return result
    coroutine.close()
    raise RuntimeError("A blocking call of the client waited for an event loop.")


def lost(error: Exception, may_have_arrived: bool) -> Unreachable:
    return Unreachable(str(error).rstrip(".") or type(error).__name__, may_have_arrived)


def send(request: Request) -> HTTPConnection:
    """Connect and send. The caller reads the reply, and closes the connection."""
    address, headers = urlsplit(request.url), request.headers | {"Connection": "close"}
    kind = HTTPSConnection if address.scheme == "https" else HTTPConnection
    target, timeout = request.url.partition(address.netloc)[2], min(request.timeout, _SECONDS_TO_CONNECT)
    if (proxy := _proxy_for(address)) is None:
        connection = kind(address.netloc, timeout=timeout)
    else:
        connection = kind(proxy.hostname or "", proxy.port or 80, timeout=timeout)
        if address.scheme == "https":
            connection.set_tunnel(address.hostname or "", address.port or 443, _sign_in_to(proxy))
        else:
            target, headers = request.url, headers | _sign_in_to(proxy)
    is_connected = False
    try:
        connection.connect()
        is_connected = True
        connection.sock.settimeout(request.timeout)
        connection.request(request.method, target, request.body, headers)
    except FAULTS as error:
        connection.close()
        raise lost(error, may_have_arrived=is_connected) from None
    return connection


def _proxy_for(address: SplitResult) -> SplitResult | None:
    if _is_this_machine(address.hostname or ""):
        return None
    from urllib.request import getproxies, proxy_bypass  # slow to import

    proxies = getproxies()
    named = proxies.get(address.scheme) or proxies.get("all")
    if not named or proxy_bypass(address.netloc):
        return None
    try:
        proxy = urlsplit(named if "://" in named else f"http://{named}")
        if proxy.scheme == "http" and proxy.hostname and proxy.port != 0:
            return proxy
    except ValueError:
        pass
    raise AgentuiError(
        f"Only a proxy at http://HOST:PORT can be used. Name one, or add {address.hostname} to NO_PROXY."
    )


def _is_this_machine(host: str) -> bool:
    try:
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        return f".{host.rstrip('.')}".endswith(".localhost")


def _sign_in_to(proxy: SplitResult) -> dict[str, str]:
    if proxy.username is None:
        return {}
    pair = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
    return {"Proxy-Authorization": f"Basic {b64encode(pair.encode()).decode()}"}
