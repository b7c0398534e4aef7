import re
from html import unescape

from ledger.format import facts as f
from ledger.models import Event


def version(page, near):
    """The version in the form that has this text."""
    [form, *_] = [f for f in re.findall("<form.*?</form>", page.text, re.DOTALL) if near in f]
    return unescape(re.search('name="seen" value="(.*?)"', form)[1])


def acts(client):
    own = Event.objects.filter(actor=client.account.actor_id)
    return own.exclude(type=f.PayloadsOpened.TYPE).count()
