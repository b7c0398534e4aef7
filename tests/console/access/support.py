import base64
import re
import time

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP

from console.access.forms import PENDING_SECRET
from ledger.access import encryption
from ledger.store import reading
from tests.support.signed_in import visitor

PASSWORD = "ledger lamp walnut 9"


def sign_in(account, password=PASSWORD, **request):
    """A client that has sent the sign-in form, whatever came of it."""
    client = visitor()
    client.post("/accounts/login/", {"login": str(account), "password": password}, **request)
    return client


def is_in(client):
    return client.get("/").status_code == 200


def recorded(account, *types):
    """The facts of the system chain's events of these types about an account, or about none."""
    events = reading.system_events(types)
    return [event.facts for event in events if event.facts.account == (account and account.id)]


def app_code(key, periods_ahead=0):
    """What an authenticator app would show, by another implementation than the server's."""
    app = TOTP(base64.b32decode(key.replace(" ", "")), 6, SHA1(), 30)
    return app.generate(time.time() + 30 * periods_ahead).decode()


def add_app(account, key):
    """Add an authenticator app with this key, through the page. Returns the recovery codes."""
    (client := visitor()).force_login(account)
    session = client.session
    session[PENDING_SECRET] = encryption.encrypt(key)
    session.save()
    page = client.post("/security/totp/", {"code": app_code(key)}, follow=True)
    account.refresh_from_db()
    return shown_codes(page)


def shown_codes(page):
    return re.search(r'class="codes">(.*?)<', page.text, re.S)[1].split()
