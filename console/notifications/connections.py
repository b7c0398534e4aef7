"""Limits the time and the bytes that one try at a delivery may take.

The timeouts of httpx and smtplib start again with every byte, so a server that drips or never
ends could hold a thread for ever. Here each wait gets only the time that is left in all.
"""

import contextlib
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from console.notifications.errors import Undelivered

T = TypeVar("T")

SECONDS = 15.0
MOST_BYTES = 64 * 1024


def in_background(work: Callable[[], T]) -> Future[T]:
    """Run it in a daemon thread. An executor's threads would keep the process from exiting."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="delivery", daemon=True).start()
    return future


class Limits:
    def __init__(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds
        self._bytes_left = MOST_BYTES
        self.too_slow = Undelivered(f"The server did not finish answering within {seconds:g} s.")

    def seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise self.too_slow
        return left

    def read(self, receive: Callable[[int, float], bytes], size: int) -> bytes:
        """Call `receive(size, timeout)` within the bytes and the time that are left."""
        if self._bytes_left <= 0:
            raise Undelivered(f"The server's answer is longer than {MOST_BYTES // 1024} KiB.")
        data = receive(min(size, self._bytes_left), self.seconds_left())
        self._bytes_left -= len(data)
        return data

    def resolve(self, host: str) -> list[str]:
        """The system's resolver takes no timeout, so it runs in a thread that can be abandoned."""
        answer = in_background(lambda: socket.getaddrinfo(host, None, type=socket.SOCK_STREAM))
        try:
            found = answer.result(self.seconds_left())
        except (OSError, UnicodeError):
            raise Undelivered("The server's name could not be resolved.") from None
        return list(dict.fromkeys(str(entry[4][0]) for entry in found))

    def connect_timeout(self, *, last: bool) -> float:
        """An address that is silent must leave time for the host's next address."""
        return self.seconds_left() / (1 if last else 3)

    def socket_class(self, base: type[T]) -> type[T]:
        """A subclass of `socket` or `SSLSocket` that keeps to the limits when read as a file."""
        limits = self

        class LimitedSocket(base):  # type: ignore[valid-type, misc]
            def recv_into(self, buffer: Any) -> int:
                data = limits.read(self._receive, len(buffer))
                buffer[: len(data)] = data
                return len(data)

            def _receive(self, size: int, timeout: float) -> bytes:
                self.settimeout(timeout)
                try:
                    return bytes(self.recv(size))
                except TimeoutError:  # smtplib would report this as a lost connection.
                    raise limits.too_slow from None

            def do_handshake(self) -> None:
                self.settimeout(limits.seconds_left())
                super().do_handshake()

        return LimitedSocket

    def tls_context(self) -> ssl.SSLContext:
        """Checks the certificate and its name, and ends a handshake at the deadline."""
        context = ssl.create_default_context()
        context.sslsocket_class = self.socket_class(ssl.SSLSocket)
        return context


@contextlib.contextmanager
def limited(seconds: float) -> Iterator[Limits]:
    """Start the clock, and raise any network error in the block as `Undelivered`."""
    limits = Limits(seconds)
    try:
        yield limits
    except TimeoutError:
        raise limits.too_slow from None
    except ssl.SSLCertVerificationError as error:
        reason = f"The server's certificate is not trusted: {error.verify_message.rstrip('.')}."
        raise Undelivered(reason) from None
    except ssl.SSLError as error:
        raise Undelivered(f"TLS failed ({error.reason}). Check the scheme and port.") from None
    except OSError as error:
        cause = error.strerror or "the server closed it"
        raise Undelivered(f"The connection failed: {cause}.") from None
