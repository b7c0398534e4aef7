"""Words a notice as a mail or a webhook's body. No text in it can add a header or chat markup."""

import html
import json
from email.charset import QP, Charset
from email.errors import MessageError
from email.headerregistry import Address
from email.utils import format_datetime
from typing import Any

from django.core.mail import EmailMessage

from console.http.address import base_url
from console.http.pages import lookalikes
from console.notifications.errors import Undelivered
from console.notifications.kinds import Notice
from console.notifications.models import Delivery
from counterfoil import codec

_LONGEST_SUMMARY = 500
"""Escaped, it still fits in the 3,000 characters that Slack allows a block."""


def plain(text: str) -> str:
    """Put the text on one line, and replace any invisible character."""
    return "".join(c if c.isprintable() else "\ufffd" for c in " ".join(text.split()))


def _for_people(summary: str) -> str:
    """A model may have written any of it, so the only link to click must be our own."""
    shown = plain(codec.reveal(" ".join(summary.split()))).replace("://", "[:]//")
    shown = codec.shorten(shown, _LONGEST_SUMMARY)
    if found := next(lookalikes.find(shown), None):  # Plain text cannot mark the letter itself.
        return f"{shown} (Look-alike letter: {found.word} has the {found.name}.)"
    return shown


def email(
    delivery: Delivery, notice: Notice, sender: str, to: str, summary: str | None = None
) -> EmailMessage:
    """The summary goes only in the body, since mail servers log headers."""
    title = plain(notice.title)
    about = f"The call: {_for_people(summary)}\n\n" if summary else ""
    message = EmailMessage(
        subject=title.replace("=?", "= ?"),  # "=?" would begin an RFC 2047 encoded word.
        body=f"{title}\n\n{about}{notice.advice}\n\n{base_url()}{notice.path}\n\n"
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


def webhook_body(
    delivery: Delivery, notice: Notice, format: str, summary: str | None = None
) -> bytes:
    url = base_url() + notice.path
    if format == "slack":
        body = _slack(notice, url, summary)
    else:
        data = {
            "title": plain(notice.title),
            "url": url,
            "agent": notice.agent,
            "tool": notice.tool,
            "task": notice.task and str(notice.task),
        }
        if summary:
            data["summary"] = summary
        timestamp = delivery.created_at.isoformat()
        body = {"type": f"counterfoil.{delivery.kind}", "timestamp": timestamp, "data": data}
    return json.dumps(body, separators=(",", ":")).encode()


def _slack(notice: Notice, url: str, summary: str | None) -> dict[str, Any]:
    """Slack shows `blocks`. Its pop-ups, and services that imitate it, show `text`."""
    title, advice = (
        html.escape(words, quote=False) for words in (plain(notice.title), notice.advice)
    )
    lines, text = [f"{title}\n{advice}"], f"{title}\n{advice}\n{url}"
    if summary:
        shown = html.escape(_for_people(summary), quote=False)
        # The imitators read Markdown and @-mentions whatever `mrkdwn` says, but not in a code span.
        code = shown.replace("`", "'")
        lines, text = [title, shown, advice], f"{title}\n` {code} `\n{advice}\n{url}"
    sections: list[dict[str, Any]] = [
        *({"type": "plain_text", "text": line, "emoji": False} for line in lines),
        {"type": "mrkdwn", "text": f"<{url}|Open in Counterfoil>"},
    ]
    blocks = [{"type": "section", "text": section} for section in sections]
    return {"text": text, "mrkdwn": False, "unfurl_links": False, "blocks": blocks}
