"""Real servers on loopback: one for mail, one for webhooks, and one that misbehaves."""

import asyncio
import contextlib
import email
import email.policy
import json
import socket
import ssl
import threading
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.waiting import free_port, until

SENDER = "counterfoil@example.com"


def certificate(folder):
    """A self-signed one for localhost: its file, and a server's context that presents it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, path = serialization.Encoding.PEM, folder / "localhost.pem"
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(secret + signed.public_bytes(pem))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return SimpleNamespace(path=str(path), context=context)


class MailServer:
    """`script` has, for an address, the answers to its next messages. "hang" gives none."""

    def __init__(self, **options):
        self.boxes, self.script = defaultdict(list), defaultdict(list)
        self.port = free_port()
        self._controller = Controller(
            self, "127.0.0.1", self.port, server_hostname="test", authenticator=_login, **options
        )
        self._controller.start()

    def close(self):
        self._controller.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):
        envelope.rcpt_tos.append(address)
        return "550 No such mailbox" if address.startswith("gone") else "250 OK"

    async def handle_DATA(self, server, session, envelope):
        [to] = envelope.rcpt_tos
        self.boxes[to].append(email.message_from_bytes(envelope.content, policy=email.policy.SMTP))
        answer = self.script[to].pop(0) if self.script[to] else "250 OK"
        return await asyncio.sleep(600) if answer == "hang" else answer

    def wait(self, account, count=1):
        box = self.boxes[account.email]
        until(lambda: len(box) >= count, f"{count} mails to {account.email}")
        return box[count - 1]


def _login(server, session, envelope, mechanism, given):
    return AuthResult(success=tuple(given) == (b"user", b"p/w"), handled=False)


class Receiver:
    """Answers with each status in `script`, then with 204. It waits while `open` is clear."""

    def __init__(self, tls=None):
        self.requests, self.script, self.location = [], [], ""
        self.open = threading.Event()
        self.open.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                got = {"path": self.path, "headers": dict(self.headers), "body": body}
                receiver.requests.append(SimpleNamespace(**got, json=json.loads(body)))
                receiver.open.wait(60)
                self.send_response(receiver.script.pop(0) if receiver.script else 204)
                self.send_header("Location", receiver.location)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}/hooks/private-token"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.open.set()
        self._server.shutdown()
        self._server.server_close()

    def wait(self, count=1):
        until(lambda: len(self.requests) >= count, f"{count} requests")
        return self.requests[count - 1]


@contextlib.contextmanager
def babbler(first, repeated, pause, tls=None, in_clear=()):
    """The port of a server that says `first`, and then `repeated` for ever.

    With `tls` it says them encrypted, after `in_clear`: a greeting, and an answer to each command.
    """
    done = threading.Event()

    def babble():
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            connection = stack.enter_context(listener.accept()[0])
            for number, answer in enumerate(in_clear):
                if number:
                    connection.recv(1024)
                connection.sendall(answer)
            if tls:
                connection = stack.enter_context(tls.wrap_socket(connection, server_side=True))
            connection.sendall(first)
            while not done.wait(pause):
                connection.sendall(repeated)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=babble, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            done.set()
