"""Where the web server listens, and where people reach it."""

import contextlib
import errno
import http.client
import socket
from pathlib import Path

from django.conf import settings

from ledger.errors import StartupError

LOOPBACK = "127.0.0.1"


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            problem = (
                f"Port {port} is in use. Stop what is using it, or choose another with --port."
            )
        else:
            problem = f"Cannot listen on {host}, port {port}: {error}. Choose another address."
        raise StartupError(problem) from None


def answers(port: int, path: str) -> bool:
    probe = http.client.HTTPConnection(LOOPBACK, port, timeout=5)
    with contextlib.suppress(OSError, http.client.HTTPException), contextlib.closing(probe):
        probe.request("GET", path)
        return probe.getresponse().status == 200
    return False


def local_url(port: int) -> str:
    """It has a name, and not `LOOPBACK`, because browsers allow no passkey at an IP address."""
    return f"http://localhost:{port}"


def remember(port: int) -> None:
    """Save the port, so that a command in another process can print links that work."""
    with contextlib.suppress(OSError):  # The home may be mounted read-only.
        _port_file().write_text(str(port))


def base_url() -> str:
    if settings.PUBLIC_URL:
        return str(settings.PUBLIC_URL)
    try:
        return local_url(int(_port_file().read_text()))
    except (OSError, ValueError):
        return local_url(8000)


def _port_file() -> Path:
    return Path(settings.HOME, "port")
