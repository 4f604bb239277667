"""The entries of `network.hosts`, and which addresses count as private. Nothing here opens a connection."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

Address = IPv4Address | IPv6Address

_USUAL_PORTS = (80, 443)
_ENTRY = re.compile(r"(?P<name>\*|(?:\*\.)?[\w-]+(?:\.[\w-]+)*\.?|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}|\*))?")
_NAT64 = ip_network("64:ff9b::/96")


def address_of(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _innermost(address: Address) -> Address:
    """The IPv4 address inside an IPv6 one that only wraps it, or else the address itself."""
    if isinstance(address, IPv4Address):
        return address
    return (
        IPv4Address(address.packed[-4:]) if address in _NAT64 else address.ipv4_mapped or address.sixtofour or address
    )


def is_private(address: Address) -> bool:
    inner = _innermost(address)
    is_site_local = isinstance(inner, IPv6Address) and inner.is_site_local
    return not inner.is_global or inner.is_multicast or inner.is_reserved or is_site_local


def _plain(name: str) -> str:
    """The host's name in one standard spelling."""
    name = name.lower().strip("[]").removesuffix(".")
    if address := address_of(name):
        return str(address)
    with suppress(UnicodeError):
        return name.encode("idna").decode()
    return name


@dataclass(frozen=True)
class Host:
    name: str
    port: int

    @classmethod
    def of(cls, name: str, port: int) -> "Host":
        return cls(_plain(name), port)

    def __str__(self) -> str:
        """The entry of `network.hosts` that would allow this host."""
        name = f"[{self.name}]" if ":" in self.name else self.name
        return name if self.port in _USUAL_PORTS else f"{name}:{self.port}"


class Hosts:
    def __init__(self, entries: Iterable[str]) -> None:
        self._names: list[tuple[str, str | None]] = []
        self._ranges = []
        for entry in entries:
            if match := _ENTRY.fullmatch(entry.lower()):
                self._names.append((_plain(match["name"]), match["port"]))
                continue
            try:
                self._ranges.append(ip_network(entry))
            except ValueError:
                forms = "`api.example.com`, `*.example.com`, `127.0.0.1:9000` or `10.0.0.0/8`"
                raise ValueError(f"has `{entry}`, which is not a host. Write one such as {forms}") from None

    def _names_at(self, port: int) -> list[str]:
        return [
            name for name, given in self._names if given in ("*", str(port)) or (not given and port in _USUAL_PORTS)
        ]

    def lists(self, host: Host) -> bool:
        if any(fnmatchcase(host.name, name) for name in self._names_at(host.port)):
            return True
        address = address_of(host.name)
        return address is not None and any(address in each for each in self._ranges)

    def may_reach(self, host: Host, address: Address) -> bool:
        """Whether the host may be reached at this address. A private address must be listed itself, because whoever
        runs a listed name's DNS can point it anywhere.
        """
        names = self._names_at(host.port)
        return (
            not is_private(address)
            or str(address) in names
            or any(address in each for each in self._ranges)
            or (host.name == "localhost" and "localhost" in names and address.is_loopback)
        )
