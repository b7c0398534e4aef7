"""Django's test client, in this process, as an account."""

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
    return " ".join(strip_tags(response.text).replace("&#x27;", "'").split())
