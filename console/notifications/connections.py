"""One exchange with a server that may be dead, slow or endless, within a time and a byte budget.

A socket's own timeout starts again with every byte, so here each wait gets only what is left.
"""

import contextlib
import io
import socket
import ssl
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from console.notifications.errors import Undelivered

SECONDS = 15.0
MOST_BYTES = 64 * 1024


class Exchange:
    def __init__(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds
        self._bytes_left = MOST_BYTES
        self.too_slow = Undelivered(f"The server did not finish answering within {seconds:g} s.")

    def seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise self.too_slow
        return left

    def resolve(self, host: str) -> list[str]:
        """The system's resolver takes no timeout, so it runs in a thread that can be left."""
        answer: Future[list[Any]] = Future()

        def ask() -> None:
            try:
                answer.set_result(socket.getaddrinfo(host, None, type=socket.SOCK_STREAM))
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=ask, name="resolver", daemon=True).start()
        try:
            found = answer.result(self.seconds_left())
        except (OSError, UnicodeError):
            raise Undelivered("The server's name could not be resolved.") from None
        return list(dict.fromkeys(entry[4][0] for entry in found))

    def connect(self, addresses: Sequence[str], port: int) -> socket.socket:
        """The first address that answers. One that is silent leaves time for the next."""
        *earlier, last = addresses
        for address in earlier:
            with contextlib.suppress(OSError):
                return socket.create_connection((address, port), self.seconds_left() / 3)
        return socket.create_connection((last, port), self.seconds_left())

    def secure(self, plain: socket.socket, host: str) -> socket.socket:
        with plain:
            plain.settimeout(self.seconds_left())
            return ssl.create_default_context().wrap_socket(plain, server_hostname=host)

    def reader(self, connection: socket.socket) -> io.BufferedReader:
        return io.BufferedReader(_Reader(self, connection))

    def receive(self, connection: socket.socket, buffer: Any) -> int:
        if self._bytes_left <= 0:
            raise Undelivered(f"The server's answer is longer than {MOST_BYTES // 1024} KiB.")
        connection.settimeout(self.seconds_left())
        try:
            size = connection.recv_into(buffer, min(len(buffer), self._bytes_left))
        except TimeoutError:
            raise self.too_slow from None
        self._bytes_left -= size
        return size


class _Reader(io.RawIOBase):
    def __init__(self, exchange: Exchange, connection: socket.socket) -> None:
        self._exchange, self._connection = exchange, connection

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._exchange.receive(self._connection, buffer)


@contextlib.contextmanager
def exchange(seconds: float) -> Iterator[Exchange]:
    """Whatever goes wrong with the network inside it is raised as `Undelivered`."""
    current = Exchange(seconds)
    try:
        yield current
    except TimeoutError:
        raise current.too_slow from None
    except ssl.SSLCertVerificationError as error:
        reason = f"The server's certificate is not trusted: {error.verify_message.rstrip('.')}."
        raise Undelivered(reason) from None
    except ssl.SSLError as error:
        raise Undelivered(f"TLS failed ({error.reason}). Check the scheme and port.") from None
    except OSError as error:
        cause = error.strerror or "the server closed it"
        raise Undelivered(f"The connection failed: {cause}.") from None
