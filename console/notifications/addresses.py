"""Which URLs and addresses a webhook may be sent to. Nothing here touches the network."""

import contextlib
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from urllib.parse import quote, urlsplit

from console.notifications.errors import Undelivered

Network = IPv4Network | IPv6Network

LONGEST_URL = 2000

_HOST = re.compile(r"[a-z0-9_.-]+|[0-9a-f:.]+")
_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
_ISATAP = (b"\x00\x00\x5e\xfe", b"\x02\x00\x5e\xfe")
# Reserved ranges that some versions of Python call global, and the address of Azure's host agent.
_NOT_PUBLIC = [
    ip_network(network)
    for network in ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16", "2001::/23", "3fff::/20")
]


@dataclass(frozen=True)
class WebhookUrl:
    tls: bool
    host: str
    port: int
    path: str

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == (443 if self.tls else 80) else f"{host}:{self.port}"


def parse(url: str) -> WebhookUrl:
    """Split the URL, or raise `Undelivered`. No message quotes the URL: it may be a secret."""
    if len(url) > LONGEST_URL or " " in url or not url.isprintable():
        raise _refusal(f"The URL must have no spaces, and at most {LONGEST_URL} characters.")
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise _refusal("The URL's host or port cannot be read. Check it for a typo.") from None
    if parts.scheme not in ("http", "https") or not _HOST.fullmatch(host) or port == 0:
        raise _refusal("The URL must look like https://example.com/hooks/counterfoil.")
    if parts.username is not None or parts.fragment:
        raise _refusal("A user, password or #fragment in the URL would not be sent. Leave it out.")
    tls = parts.scheme == "https"
    path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    return WebhookUrl(tls, host, port or (443 if tls else 80), quote(path, "%/?:@!$&'()*+,;=[]"))


def check_url(url: str, allowed: Collection[Network]) -> None:
    """Refuse what can be refused without resolving a name."""
    host = parse(url).host
    with contextlib.suppress(ValueError):
        check([host], allowed)


def check(addresses: Iterable[str], allowed: Collection[Network]) -> None:
    """Raise `Undelivered` unless every address is public or in an allowed network."""
    for address in addresses:
        if not _is_allowed(ip_address(address), allowed):
            raise _refusal(
                f"{address} is not a public address. To send webhooks there, add it to "
                "COUNTERFOIL_WEBHOOK_NETWORKS for the web server and every watchdog."
            )


def _is_allowed(address: IPv4Address | IPv6Address, allowed: Collection[Network]) -> bool:
    if any(address in network for network in allowed):
        return True
    if isinstance(address, IPv6Address):  # Several kinds of IPv6 address carry an IPv4 address.
        last_four = IPv4Address(address.packed[12:])
        if address.ipv4_mapped or address in _NAT64:
            return _is_allowed(last_four, allowed)
        if address.sixtofour:
            return _is_allowed(address.sixtofour, allowed)
        if address.packed[8:12] in _ISATAP and not _is_allowed(last_four, allowed):
            return False
        if address not in _UNICAST:
            return False
    special = address.is_multicast or any(address in network for network in _NOT_PUBLIC)
    return address.is_global and not special


def _refusal(reason: str) -> Undelivered:
    return Undelivered(reason, final=True)
