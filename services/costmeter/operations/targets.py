"""Which addresses alerts may be sent to. It keeps a channel from being aimed at the inside of the network."""

import asyncio
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

from costmeter.errors import InvalidInput

Networks = Sequence[IPv4Network | IPv6Network]

_NAT64 = IPv6Network("64:ff9b::/96")


def permitted(address: str, allowed: Networks) -> bool:
    """Public addresses are; others only where the operator lists them."""
    target = _unwrapped(ip_address(address))
    special = target.is_multicast or target.is_reserved or getattr(target, "is_site_local", False)
    return any(target in network for network in allowed) or (target.is_global and not special)


async def resolve(host: str, allowed: Networks) -> list[str]:
    """The host's addresses, if every one is permitted. Connect to these, since the name may change."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):  # not named: after a stray `@`, the host is part of a password
        cure = "check it, and percent-encode a password's punctuation"
        raise InvalidInput(f"the URL's host has no address: {cure}", "url") from None
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    for address in addresses:
        if not permitted(address, allowed):
            cure = "list its network in COSTMETER_ALERT_NETWORKS to allow it"
            raise InvalidInput(f"{address} is a private or link-local address: {cure}", "url")
    return addresses


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """Some IPv6 addresses are another way to write an IPv4 one."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address
