"""Addresses that a request says to go on to."""

from django.utils.http import url_has_allowed_host_and_scheme


def local_path(address: str) -> str:
    """Return the address if it is a path on this site, and "" if it could lead elsewhere."""
    is_local = address.startswith("/") and url_has_allowed_host_and_scheme(address, None)
    return address if is_local else ""
