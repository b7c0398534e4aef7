"""Pages, the API and exports show the types that input can hold, and never a secret's value."""

from tests.ledger.exports.support import Bundle
from tests.support.api import Api
from tests.support.signed_in import signed_in, words
from tests.support.tasks import Run, approve
from tests.support.waiting import unique

TOKEN = "a-token-that-nobody-may-read"


def test_people_see_all_of_a_value_but_its_secret(commands):
    commands.worker("tests.sdk.values.agents", 1, TEST_SUFFIX=(suffix := unique("")))
    what = {"path": "notes/a.txt", "url": "https://example.org/in", "token": TOKEN}
    run = Run.start(f"uploading{suffix}", {"what": what})
    request, admin = run.pending_approval(), signed_in("admin", "approver")
    shown = words(admin.get(f"/approvals/{request.id}", follow=True))
    for text in ("notes/a.txt", "https://example.org/in", "._tenant=", "north", ".maxlen=3"):
        assert text in shown
    approve(request)
    run.reaches("completed")
    task = Api.holding("admin").get(f"/tasks/{run.id}")
    assert task["result"] == {"to": what["url"], "token": "[secret]", "length": len(TOKEN)}
    timeline = words(admin.get(f"/tasks/{run.id}", follow=True))
    assert "was validated" in timeline
    assert TOKEN not in shown + timeline + str(task)
    bundle = Bundle.of(task=run.id)
    assert bundle.findings() == []
    exported = b"".join(bundle.values())
    assert b"notes/a.txt" in exported
    assert TOKEN.encode() not in exported
