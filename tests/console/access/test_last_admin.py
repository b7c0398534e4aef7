from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from approvals import group_deletion
from ledger.access import accounts, grants, groups, transactions
from ledger.access.actors import COMMAND_LINE, actor_for
from ledger.errors import Conflict, Refusal
from ledger.models import Log
from ledger.store.database import query
from tests.support.signed_in import signed_in, words
from tests.support.tasks import account
from tests.support.waiting import unique, until

pytestmark = pytest.mark.usefixtures("no_admins")


def test_no_change_leaves_no_admin():
    account("admin", agents=["refunds"])  # An admin of one agent manages no accounts.
    only = account("admin")
    accounts.deactivate(COMMAND_LINE, account("admin"))

    def refused(change, *arguments):
        before = Log.objects.get().seq
        with pytest.raises(Conflict, match="no active admin"):
            change(COMMAND_LINE, *arguments)
        assert (Log.objects.get().seq, transactions.has_admin()) == (before, True)

    refused(grants.revoke, only, "admin")
    refused(accounts.deactivate, only)
    group = groups.add(COMMAND_LINE, unique("admins"), ["admin"])
    groups.add_member(COMMAND_LINE, group, only)
    grants.revoke(COMMAND_LINE, only, "admin")
    refused(groups.remove_member, group, only)
    refused(grants.revoke, group, "admin")
    refused(group_deletion.delete, group.name)


def test_the_page_says_why_and_the_admin_stays_signed_in():
    client = signed_in("admin")
    refused = client.post(f"/accounts/{client.account.id}/", {"action": "deactivate"})
    assert (refused.status_code, "no active admin" in words(refused)) == (409, True)
    assert client.get("/accounts/").status_code == 200


@pytest.mark.parametrize(("whom", "code"), [("self", "last_admin"), ("other", "forbidden")])
def test_of_two_admins_removed_at_once_one_stays(whom, code):
    admins = [account("admin"), account("admin")]

    def remove(actor, admin):
        try:
            return grants.revoke(actor, admin, "admin")
        except Refusal as refusal:
            return refusal.code
        finally:
            connection.close()

    waiting = "SELECT count(DISTINCT pid) FROM pg_locks WHERE NOT granted"
    actors = [actor_for(admin) for admin in admins]
    with ThreadPoolExecutor() as pool, transactions.chain_lock():
        outcomes = pool.map(remove, actors, admins if whom == "self" else admins[::-1])
        until(lambda: query(waiting)[0][0] >= 2, "both to wait for their turn")
    assert set(outcomes) == {None, code}
    assert transactions.has_admin()
