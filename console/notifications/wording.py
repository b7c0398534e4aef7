"""A notice as a mail or a webhook's body. Names stay text in headers and in Slack's markup."""

import html
import json
from email import policy, utils
from email.errors import MessageError
from email.headerregistry import Address
from email.message import EmailMessage
from typing import Any

from console.http.address import base_url
from console.notifications.errors import Undelivered
from console.notifications.kinds import Notice
from console.notifications.models import Delivery


def plain(text: str) -> str:
    """One line, with nothing invisible in it."""
    return "".join(c if c.isprintable() else "\ufffd" for c in " ".join(text.split()))


def email(delivery: Delivery, notice: Notice, sender: str, to: str) -> EmailMessage:
    title = plain(notice.title)
    message = EmailMessage(policy.SMTP.clone(cte_type="7bit", max_line_length=200))
    message["From"] = Address("Counterfoil", addr_spec=sender)
    message["To"] = _mailbox(to)
    message["Subject"] = title.replace("=?", "= ?")  # Which would begin an encoded word.
    message["Date"] = utils.format_datetime(delivery.created_at)
    message["Message-ID"] = f"<{delivery.id}@{sender.partition('@')[2]}>"
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(
        f"{title}\n\n{notice.advice}\n\n{base_url()}{notice.path}\n\n"
        "The link needs you to sign in, and opening it decides nothing.\n"
    )
    return message


def _mailbox(address: str) -> Address:
    name, _, domain = address.rpartition("@")
    try:
        return Address(addr_spec=f"{name}@{domain.encode('idna').decode()}")
    except (ValueError, IndexError, MessageError):
        reason = "The account's email address cannot be used. Correct it."
        raise Undelivered(reason, final=True) from None


def webhook_body(delivery: Delivery, notice: Notice, format: str) -> bytes:
    url = base_url() + notice.path
    body = _slack(notice, url) if format == "slack" else _standard(delivery, notice, url)
    return json.dumps(body, separators=(",", ":")).encode()


def _standard(delivery: Delivery, notice: Notice, url: str) -> dict[str, Any]:
    return {
        "type": f"counterfoil.{delivery.kind}",
        "timestamp": delivery.created_at.isoformat(),
        "data": {
            "title": plain(notice.title),
            "url": url,
            "agent": notice.agent,
            "tool": notice.tool,
            "task": notice.task and str(notice.task),
        },
    }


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
