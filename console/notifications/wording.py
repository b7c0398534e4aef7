"""Words a notice as a mail or a webhook's body. No name in it can add a header or Slack markup."""

import html
import json
from email.charset import QP, Charset
from email.errors import MessageError
from email.headerregistry import Address
from email.utils import format_datetime
from typing import Any

from django.core.mail import EmailMessage

from console.http.address import base_url
from console.notifications.errors import Undelivered
from console.notifications.kinds import Notice
from console.notifications.models import Delivery


def plain(text: str) -> str:
    """Put the text on one line, and replace any invisible character."""
    return "".join(c if c.isprintable() else "\ufffd" for c in " ".join(text.split()))


def email(delivery: Delivery, notice: Notice, sender: str, to: str) -> EmailMessage:
    title = plain(notice.title)
    message = EmailMessage(
        subject=title.replace("=?", "= ?"),  # "=?" would begin an RFC 2047 encoded word.
        body=f"{title}\n\n{notice.advice}\n\n{base_url()}{notice.path}\n\n"
        "The link needs you to sign in, and opening it decides nothing.\n",
        from_email=f"Counterfoil <{sender}>",
        to=[_mailbox(to)],
        headers={
            "Date": format_datetime(delivery.created_at),
            "Message-ID": f"<{delivery.id}@{sender.partition('@')[2]}>",
            "Auto-Submitted": "auto-generated",
        },
    )
    if not message.body.isascii():
        # Django would send 8-bit text, which a server without 8BITMIME may refuse or damage.
        message.encoding = charset = Charset("utf-8")
        charset.body_encoding = QP
    return message


def _mailbox(address: str) -> str:
    name, _, domain = address.rpartition("@")
    try:
        return Address(addr_spec=f"{name}@{domain.encode('idna').decode()}").addr_spec
    except (ValueError, IndexError, MessageError):
        reason = "The account's email address cannot be used. Correct it."
        raise Undelivered(reason, final=True) from None


def webhook_body(delivery: Delivery, notice: Notice, format: str) -> bytes:
    url = base_url() + notice.path
    if format == "slack":
        body = _slack(notice, url)
    else:
        data = {
            "title": plain(notice.title),
            "url": url,
            "agent": notice.agent,
            "tool": notice.tool,
            "task": notice.task and str(notice.task),
        }
        timestamp = delivery.created_at.isoformat()
        body = {"type": f"counterfoil.{delivery.kind}", "timestamp": timestamp, "data": data}
    return json.dumps(body, separators=(",", ":")).encode()


def _slack(notice: Notice, url: str) -> dict[str, Any]:
    """Slack shows `blocks`. Its pop-ups, and services that imitate it, show `text`."""
    words = html.escape(f"{plain(notice.title)}\n{notice.advice}", quote=False)
    return {
        "text": f"{words}\n{url}",
        "mrkdwn": False,
        "unfurl_links": False,
        "blocks": [
            {"type": "section", "text": {"type": "plain_text", "text": words, "emoji": False}},
            {"type": "section", "text": {"type": "mrkdwn", "text": f"<{url}|Open in Counterfoil>"}},
        ],
    }
