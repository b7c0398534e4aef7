"""A model's conversation, as people read it in real Chromium."""

import pytest
from playwright.sync_api import expect

from counterfoil import codec
from ledger.format import facts as f

pytestmark = pytest.mark.slow

ARGUMENTS = '{"order_id": "250", "amount": 12.5, "note": "<b>Sorry</b>,\\nit is late."}'


def asks(id, arguments):
    call = {"id": id, "function": {"name": "refund", "arguments": arguments}}
    return {"role": "assistant", "tool_calls": [call]}


def test_tool_calls_and_their_results_read_as_labelled_values(tab, idle):
    def converse(draft):
        result = {"role": "tool", "tool_call_id": "c1", "content": '{"is_paid": true}'}
        usage = {"input_tokens": 9, "output_tokens": 9, "cost_nanos": 9, "took_ms": 9}
        draft.add(
            f.ModelReplied(address="0/0/1", name="chat", attempt=1, form="value", **usage),
            arguments=codec.encode({"messages": [asks("c1", ARGUMENTS), result]}),
            result=codec.encode({"choices": [{"message": asks("c2", '{"amount": 1')}]}),
        )

    page = tab.page
    tab.sign_in("approver", agents=[idle.agent])
    page.goto(f"/tasks/{idle.write(converse).id}/events/3/conversation/")
    shown = page.inner_text("#prompt")
    for said in ("Order id", "250 text", "12.5", "<b>Sorry</b>,\nit is", "Result of refund", "Yes"):
        assert said in shown
    assert "{" not in shown
    page.get_by_text("Raw form").first.click()
    assert ARGUMENTS in page.inner_text("#prompt")
    expect(page.locator("#reply")).to_contain_text('{"amount": 1')  # Broken JSON stays as it is.
