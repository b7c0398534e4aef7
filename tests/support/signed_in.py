"""Django's test client, in this process, as an account."""

import re

from django.test import Client
from django.utils.html import strip_tags

from tests.support.tasks import account

POLL = {"HX-Request": "true"}


def visitor(**options):
    return Client(headers={"Host": "127.0.0.1"}, **options)


def signed_in(*roles, agents=(), **options):
    """A client of a new account, which it has as `account`."""
    client = visitor(**options)
    client.account = account(*roles, agents=agents)
    client.force_login(client.account)
    return client


def words(response):
    """What a page says, without its markup."""
    return _said(response.text)


def section(response, id):
    """What one section of a page says."""
    return _said(re.search(f'<section [^>]*id="{id}".*?</section>', response.text, re.DOTALL)[0])


def hidden(page, name):
    return re.search(f'type="hidden" name="{name}" value="(.*?)"', page.text)[1]


def _said(html):
    return " ".join(strip_tags(html).replace("&#x27;", "'").split())
