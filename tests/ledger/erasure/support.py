from ledger import jobs, verify
from ledger.access.actors import COMMAND_LINE
from ledger.erasure import purging, requests, retention
from ledger.models import Job
from ledger.models.record import COMMITMENT
from ledger.sealing import sealer
from ledger.store import keyfile
from ledger.store.database import query
from tests.support.ledgers import pass_days
from tests.support.tasks import Shop, actor

SUBJECT = "person@example.com.1"
DATA = SUBJECT + " wrote about a private matter." * 10
OWN = "business of its own"


class People(Shop):
    def worker(self, concurrency=2, **env):
        return self.commands.worker("tests.ledger.erasure.agents", concurrency, **self.env, **env)


def holding(text):
    """The chains with a part that has this text, as the holder of the keys would find them."""
    parts = query(f"SELECT chain, {COMMITMENT}, key, ciphertext FROM ledger_part")
    return {part[0] for part in parts if text.encode() in keyfile.keys().decrypt(*part)}


def erase(**scope):
    digest = requests.preview(COMMAND_LINE, **scope).digest
    return requests.erase(COMMAND_LINE, "Request 17.", digest, **scope)


def findings():
    return [str(damage) for damage in verify.verify().damage]


def sweep():
    duty = retention.Sweep("command")
    while duty():
        pass


def expire(*agents):
    """Let two days pass under a retention of one, and delete what that erases."""
    for agent in agents:
        retention.set_period(COMMAND_LINE, agent, 1, confirmed=True)
    [(ahead,)] = query("SELECT ledger_now() - clock_timestamp() + interval '1 hour'")
    pass_days(ahead.days + 2)
    sweep(), sealer.seal("command"), purging.purge()
    for agent in agents:
        retention.set_period(COMMAND_LINE, agent, None)


def exported(**scope):
    jobs.run(id := jobs.start_export(actor("auditor"), **scope).id)
    return Job.objects.filter(id=id)
