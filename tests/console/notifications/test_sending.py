"""The senders and their guards, with no database."""

import errno
import json
import socket
from datetime import UTC, datetime
from ipaddress import ip_network

import pytest
from django.test import override_settings
from standardwebhooks import Webhook, WebhookVerificationError

from console.notifications import addresses, connections, mail, sender, wording
from console.notifications.errors import Undelivered
from console.notifications.kinds import Notice
from console.notifications.models import Delivery
from ledger.errors import StartupError
from tests.console.notifications.servers import SENDER, MailServer, babbler
from tests.support.environment import read_variables
from tests.system.manual.pages import blocks

SECRET = sender.new_secret()
DELIVERY = Delivery(kind="approval", created_at=datetime.now(UTC))
NOT_PUBLIC = """
    127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.100 198.18.0.1
    224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1 fe80::1%eth0 fec0::1 fd00::1 ff0e::1
    ::ffff:127.0.0.1 ::ffff:a9fe:101 ::10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1
    2002:a00:1:: 2001:0:808:808::f5ff:fffe 2600::5efe:10.0.0.1 2001:db8::1 3fff::1
""".split()  # noqa: SIM905


def post(url, **options):
    sender.post(url, SECRET, "message-1", b'{"a":1}', **options)


def mail_server(url):
    return read_variables({"COUNTERFOIL_SMTP_URL": f"{url}?from={SENDER}"}).smtp_url


def letter(title="Hello", to="box@example.com"):
    return wording.email(DELIVERY, Notice(title, "Look.", "/", bool), SENDER, to)


def resolver(monkeypatch, *answers):
    """Names resolve to `answers`. Gives the list of names that were asked for."""
    asked = []
    monkeypatch.setattr(
        connections.Limits, "resolve", lambda _, host: asked.append(host) or answers
    )
    return asked


@pytest.mark.parametrize("address", NOT_PUBLIC)
def test_an_address_that_is_not_public_is_refused(address):
    with pytest.raises(Undelivered, match="COUNTERFOIL_WEBHOOK_NETWORKS"):
        addresses.check([address], [])


def test_public_addresses_pass_and_a_setting_opens_only_its_own_network():
    allowed = [ip_network("10.20.0.0/16")]
    addresses.check(["8.8.8.8", "2600::1", "::ffff:8.8.8.8", "64:ff9b::8.8.8.8"], [])
    addresses.check(["10.20.3.4", "::ffff:10.20.3.4"], allowed)
    with pytest.raises(Undelivered, match=r"10\.21\.0\.1 is not"):
        addresses.check(["10.20.3.4", "10.21.0.1"], allowed)


def test_one_private_address_in_an_answer_stops_any_connection(monkeypatch):
    resolver(monkeypatch, "8.8.8.8", "10.0.0.1")
    monkeypatch.setattr(socket, "create_connection", lambda *_, **__: pytest.fail("It connected."))
    with override_settings(WEBHOOK_NETWORKS=[]), pytest.raises(Undelivered) as refusal:
        post("https://hooks.invalid/")
    assert str(refusal.value).startswith("10.0.0.1 is not a public address")


@pytest.mark.parametrize(
    "url",
    ["", "a.invalid", "ftp://a.invalid", "https://", "https://a:b@a.invalid", "http://[::1",
     "https://a.invalid:99999", "https://a.invalid/\r\nX:1", "https://a..invalid", "http://a%00b"],
)  # fmt: skip
def test_a_url_that_cannot_be_used_is_refused(url):
    with pytest.raises(Undelivered, match="URL"):
        addresses.parse(url)


def test_it_resolves_once_ignores_proxies_and_signs(monkeypatch, receivers):
    receiver, proxy = receivers(), receivers()
    asked = resolver(monkeypatch, "127.0.0.1")
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, proxy.url)
    post(f"http://localhost:{receiver.port}/é?a=b")
    [got] = receiver.requests
    assert (asked, proxy.requests) == (["localhost"], [])
    assert (got.path, got.headers["Host"]) == ("/%C3%A9?a=b", f"localhost:{receiver.port}")
    exec(*blocks("docs/notifications.md"), manual := {"secret": SECRET, "request": got})
    assert manual["message"] == {"a": 1}
    with pytest.raises(WebhookVerificationError):
        Webhook(sender.new_secret()).verify(got.body, got.headers)


def test_a_redirect_is_not_followed(receivers):
    receiver, elsewhere = receivers(), receivers()
    receiver.script, receiver.location = [307], elsewhere.url
    with pytest.raises(Undelivered, match=r"307\. Redirects are not followed"):
        post(receiver.url)
    assert elsewhere.requests == []


def test_https_needs_a_trusted_certificate_for_the_name(monkeypatch, receivers, certificate):
    receiver = receivers(tls=certificate.context)
    resolver(monkeypatch, "127.0.0.1")
    with pytest.raises(Undelivered, match="not trusted"):
        post(f"https://localhost:{receiver.port}")
    monkeypatch.setenv("SSL_CERT_FILE", certificate.path)
    with pytest.raises(Undelivered, match="mismatch"):
        post(f"https://127.0.0.1:{receiver.port}")
    post(f"https://localhost:{receiver.port}")
    assert len(receiver.requests) == 1


@pytest.mark.parametrize("protocol", ["http", "smtp"])
@pytest.mark.parametrize("manner", ["silent", "trickling", "flooding"])
def test_an_endless_answer_is_cut_off(protocol, manner):
    line = b"HTTP/1.1 100 Continue\r\nX: %s\r\n\r\n" if protocol == "http" else b"220-%s\r\n"
    repeated, pause, seconds, reason = {
        "silent": (b"", 1, 0.2, "within 0.2 s"),
        "trickling": (b"x", 0.01, 0.2, "within 0.2 s"),
        "flooding": (line % (b"x" * 4000), 0, 30, "longer than 64 KiB"),
    }[manner]
    with babbler(line % b"x", repeated, pause) as port, pytest.raises(Undelivered, match=reason):
        if protocol == "http":
            post(f"http://127.0.0.1:{port}", seconds=seconds)
        else:
            mail.send(mail_server(f"smtp+plain://127.0.0.1:{port}"), letter(), seconds=seconds)


@pytest.mark.parametrize("protocol", ["https", "smtps", "smtp"])
@pytest.mark.parametrize("manner", ["trickling", "flooding"])
def test_the_limits_hold_inside_tls(monkeypatch, certificate, protocol, manner):
    monkeypatch.setenv("SSL_CERT_FILE", certificate.path)
    resolver(monkeypatch, "127.0.0.1")
    line = b"HTTP/1.1 100 Continue\r\nX: %s\r\n\r\n" if protocol == "https" else b"220-%s\r\n"
    repeated, pause, seconds, reason = {
        "trickling": (b"x", 0.01, 1, "within 1 s"),
        "flooding": (line % (b"x" * 4000), 0, 30, "longer than 64 KiB"),
    }[manner]
    starttls = [b"220 Hi\r\n", b"250-Hi\r\n250 STARTTLS\r\n", b"220 Go on\r\n"]
    in_clear = starttls if protocol == "smtp" else []
    server = babbler(line % b"x", repeated, pause, certificate.context, in_clear)
    with server as port, pytest.raises(Undelivered, match=reason):
        if protocol == "https":
            post(f"https://localhost:{port}", seconds=seconds)
        else:
            mail.send(mail_server(f"{protocol}://localhost:{port}"), letter(), seconds=seconds)


def test_a_refused_connection_is_explained_or_leads_to_the_next_address(monkeypatch, receiver):
    def connect(address, *args, **options):
        if address[0] == "::1":
            raise ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused")
        return real(address, *args, **options)

    real = socket.create_connection
    monkeypatch.setattr(socket, "create_connection", connect)
    with override_settings(WEBHOOK_NETWORKS=[ip_network("::1"), ip_network("127.0.0.1")]):
        resolver(monkeypatch, "::1")
        with pytest.raises(Undelivered, match="The connection failed: Connection refused"):
            post(f"http://localhost:{receiver.port}")
        resolver(monkeypatch, "::1", "127.0.0.1")
        post(f"http://localhost:{receiver.port}")
    assert len(receiver.requests) == 1


def test_an_answer_that_is_not_http_is_explained():
    with babbler(b"220 Hi\r\n\r\n", b"", 1) as port, pytest.raises(Undelivered, match="in HTTP"):
        post(f"http://127.0.0.1:{port}")


@pytest.mark.parametrize(("scheme", "option"), [("smtp", "tls_context"), ("smtps", "ssl_context")])
def test_mail_goes_over_tls_with_a_password(monkeypatch, request, certificate, scheme, option):
    server = MailServer(**{option: certificate.context}, auth_require_tls=scheme == "smtp")
    request.addfinalizer(server.close)
    resolver(monkeypatch, "127.0.0.1")
    url = f"{scheme}://user:p%2Fw@localhost:{server.port}"
    with pytest.raises(Undelivered, match="not trusted"):
        mail.send(mail_server(url), letter())
    monkeypatch.setenv("SSL_CERT_FILE", certificate.path)
    with pytest.raises(Undelivered, match="answered 535"):
        mail.send(mail_server(url.replace("p%2Fw", "wrong")), letter())
    mail.send(mail_server(url), letter())
    assert [message["Subject"] for message in server.boxes["box@example.com"]] == ["Hello"]


def test_mail_is_not_sent_in_clear_to_a_server_without_starttls(request):
    request.addfinalizer((server := MailServer()).close)
    with pytest.raises(Undelivered, match="STARTTLS"):
        mail.send(mail_server(f"smtp://127.0.0.1:{server.port}"), letter())
    assert not server.boxes


@pytest.mark.parametrize("title", ["Hello", "Approval needed: 払い戻し, called by Zoë" * 5])
def test_a_mail_is_sent_in_seven_bits(request, title):
    request.addfinalizer((server := MailServer()).close)
    assert letter(title).message().as_bytes().isascii()
    mail.send(mail_server(f"smtp+plain://127.0.0.1:{server.port}"), letter(title))
    [received] = server.boxes["box@example.com"]
    assert received["Subject"].strip() == received.get_content().splitlines()[0] == title


def test_text_stays_text_in_headers_and_in_slack():
    title = "a\r\nBcc: b@example.com =?utf-8?q?x?= <!channel> \u202e&"
    message = letter(title)
    assert message.subject == "a Bcc: b@example.com = ?utf-8?q?x?= <!channel> \ufffd&"
    for address in ("a@example.com, b@example.com", "a@example.com\r\nBcc: b@example.com", "a"):
        with pytest.raises(Undelivered, match="address cannot be used"):
            letter(to=address)
    slack = json.loads(wording.webhook_body(DELIVERY, Notice(title, "", "/", bool), "slack"))
    assert "&lt;!channel&gt; \ufffd&amp;" in slack["text"]
    assert "<!" not in str(slack)
    assert (slack["mrkdwn"], slack["blocks"][0]["text"]["type"]) == (False, "plain_text")


def test_a_summary_stays_text_in_mail_and_in_chat():
    summary = "Pay\r\nBcc: b `@channel` <!here> [see](https://example.com) \u202e\u3164" + "&" * 900
    notice = Notice("Title", "Look.", "/", bool)
    message = wording.email(DELIVERY, notice, SENDER, "box@example.com", summary)
    assert "Pay" not in str(message.message().items())
    slack = json.loads(wording.webhook_body(DELIVERY, notice, "slack", summary))
    block, in_text = slack["blocks"][1]["text"], slack["text"].splitlines()[1]
    for shown in (message.body.splitlines()[2], block["text"], in_text):
        assert "Pay Bcc: b" in shown and "://" not in shown
        assert shown.removesuffix(" `").removesuffix("…").isascii()
    assert block["type"] == "plain_text" and len(block["text"]) <= 3000
    assert "<!" not in str(slack)
    assert in_text[0] == in_text[-1] == "`" and in_text.count("`") == 2


@pytest.mark.parametrize(
    ("url", "fault"),
    [
        ("http://u:hunter2@mail?from=a@b.c", "must begin with"),
        ("smtp://u:hunter2@mail", "from="),
        ("smtp://u:hunter2@mail?from=a@b.c&tls=no", "from="),
        ("smtp://u:hunter2/x@mail?from=a@b.c", "host or port"),
        ("smtp://hunter2@mail?from=a@b.c", "both a user and a password"),
        ("smtp+plain://u:hunter2@mail?from=a@b.c", "unencrypted"),
    ],
)
def test_a_bad_mail_url_stops_start_up_without_showing_its_password(url, fault):
    with pytest.raises(StartupError, match=fault) as error:
        read_variables({"COUNTERFOIL_SMTP_URL": url})
    assert "hunter2" not in str(error.value)


def test_a_bad_network_stops_start_up():
    with pytest.raises(StartupError, match="'yes', which is not a network"):
        read_variables({"COUNTERFOIL_WEBHOOK_NETWORKS": "10.0.0.0/8, yes"})
