"""Hosts that can be cut off: in network namespaces of the test's own, or behind loopback relays."""

import contextlib
import ctypes
import os
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from tests.support.waiting import program, unique


class Relay:
    """Carries connections to `upstream`, a port on loopback or a socket's path, while `open`."""

    def __init__(self, upstream, listener=None):
        self.upstream, self.open = upstream, threading.Event()
        self.open.set()
        self._listener = listener or socket.create_server(("127.0.0.1", 0))
        self.address = "{}:{}".format(*self._listener.getsockname())
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                threading.Thread(target=self._join, args=[near], daemon=True).start()

    def _join(self, near):
        is_path = isinstance(upstream := self.upstream, str)
        far = socket.socket(socket.AF_UNIX if is_path else socket.AF_INET)
        with near, far, contextlib.suppress(OSError):
            near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            far.connect(upstream if is_path else ("127.0.0.1", upstream))
            threading.Thread(target=self._carry, args=[near, far], daemon=True).start()
            self._carry(far, near)

    def _carry(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self.open.wait()
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.open.set()
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


class RelayedHost:
    """Cut off, its connections stay up and carry nothing."""

    def __init__(self, stack):
        self._stack, self._relays = stack, []

    def route_to(self, upstream, listener=None):
        """The address at which this host reaches one of the test's servers."""
        self._relays.append(relay := Relay(upstream, listener))
        self._stack.callback(relay.close)
        return relay.address

    def entered(self):
        return contextlib.nullcontext()

    def connect(self, up):
        for relay in self._relays:
            relay.open.set() if up else relay.open.clear()


class NamespacedHost(RelayedHost):
    """A namespace with one cable, to another in which the test listens. Neither has a way out."""

    OWN, GATEWAY = "192.0.2.2", "192.0.2.1"

    def __init__(self, stack):
        super().__init__(stack)
        self._own, self._gateway = unique("host"), unique("gateway")
        try:
            for name in (self._own, self._gateway):
                _ip(f"netns add {name}")
                stack.callback(_ip, f"netns delete {name}")
            _ip(f"-n {self._own} link add cable type veth peer name cable netns {self._gateway}")
        except subprocess.CalledProcessError as refusal:
            pytest.skip(f"This machine refuses network namespaces: {refusal.stderr.strip()}")
        for name, address in ((self._own, self.OWN), (self._gateway, self.GATEWAY)):
            _ip(f"-n {name} address add {address}/30 dev cable")
            _ip(f"-n {name} link set cable up")

    def route_to(self, upstream):
        with _inside(self._gateway):
            listener = socket.create_server((self.GATEWAY, 0))
        return super().route_to(upstream, listener)

    def entered(self):
        return _inside(self._own)

    def connect(self, up):
        _ip(f"-n {self._gateway} link set cable {'up' if up else 'down'}")


def _ip(words):
    subprocess.run([program("ip"), *words.split()], check=True, capture_output=True, text=True)


@contextlib.contextmanager
def _inside(namespace):
    """The sockets and processes that this thread makes meanwhile belong to that namespace."""

    def enter(file):
        if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), 0):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    with (
        Path("/proc/thread-self/ns/net").open() as home,
        Path("/run/netns", namespace).open() as there,
    ):
        enter(there)
        try:
            yield
        finally:
            enter(home)
