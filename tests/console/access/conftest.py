import pytest
from django.core.cache import cache
from django.test import override_settings

from ledger.access import passwords, totp
from ledger.access.actors import COMMAND_LINE
from ledger.models import Account
from tests.console.access.support import PASSWORD
from tests.support.tasks import account


@pytest.fixture(autouse=True)
def quick_hashes(ledger):
    with override_settings(PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"]):
        yield
    cache.clear()  # Which ends any throttling of this address.


@pytest.fixture
def member():
    member = account("viewer")
    passwords.change(member, PASSWORD)
    return member


@pytest.fixture
def no_admins():
    """Hides every account that other tests made, so that this one can make the only admin."""
    others = list(Account.objects.filter(is_active=True).values_list("id", flat=True))
    Account.objects.filter(id__in=others).update(is_active=False)
    assert passwords.setup_link()
    yield
    Account.objects.filter(id__in=others).update(is_active=True)


@pytest.fixture
def optional_totp_afterwards():
    yield
    totp.require(COMMAND_LINE, False)
