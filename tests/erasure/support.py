from ledger import keyfile, verify
from ledger.access import COMMAND_LINE
from ledger.database import query
from ledger.erasure import requests
from tests.support.tasks import Shop

SUBJECT = "person@example.com.1"
DATA = SUBJECT + " wrote about a private matter." * 10
OWN = "business of its own"


class People(Shop):
    def worker(self, concurrency=2, **env):
        return self.commands.worker("tests.erasure.agents", concurrency, **self.env, **env)


def holding(text):
    """The chains with a part that has this text, as the holder of the keys would find them."""
    parts = query("SELECT chain, commitment, key, ciphertext FROM ledger_part")
    return {part[0] for part in parts if text.encode() in keyfile.keys().decrypt(*part)}


def erase(**scope):
    digest = requests.preview(COMMAND_LINE, **scope).digest
    return requests.erase(COMMAND_LINE, "Request 17.", digest, **scope)


def findings():
    return [str(damage) for damage in verify.verify().damage]
