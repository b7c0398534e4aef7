"""Pages give an error in plain words and its type quietly. Code and the API get it as stored."""

import ast
import re
from html import unescape
from uuid import uuid4

import pytest

import counterfoil as cf
from console.http.pages import error_types, values
from counterfoil import codec
from counterfoil.codec import faults
from counterfoil.hosting import BusinessKey, NamedCall
from ledger.format import facts as f
from ledger.viewing.timeline import Payload
from tests.support.processes import PROJECT
from tests.support.signed_in import signed_in, words

CHILD = "Child task 7f3a is failed. "


@pytest.mark.parametrize(
    ("stored", "plain", "types"),
    [
        ("Step look failed with OSError: No route.", "Step look failed: No route.", ["OSError"]),
        ("Step look failed with TimeoutError: ", "Step look failed.", ["TimeoutError"]),
        ("Step a.b failed with java.io.EOF: x", "Step a.b failed: x", ["java.io.EOF"]),
        (
            "It loads a conversation, and now raised OSError. Resume it.",
            "It loads a conversation, and that now fails. Resume it.",
            ["OSError"],
        ),
        ("The connection failed with ConnectError.", "The connection failed.", ["ConnectError"]),
        (
            f"{CHILD}StepFailed: Step look failed with Busy: Try: later",
            "Child task 7f3a failed: Step look failed: Try: later",
            ["StepFailed", "Busy"],
        ),
        (
            "Tool void did not undo it. NotExecuted: The request did not get through. Closed: x",
            "Tool void did not undo it: The request did not get through: x",
            ["NotExecuted", "Closed"],
        ),
    ],
)
def test_a_sentence_loses_only_its_types(stored, plain, types):
    assert error_types.set_apart(stored) == (plain, types)


@pytest.mark.parametrize(
    "said",
    [
        "Child task 7f3a is killed. Fraud: the card was stolen.",
        "The payment failed with Visa: try another card.",
        "The customer raised Concerns: none were founded. See:",
    ],
)
def test_other_words_are_left_alone(said):
    assert error_types.set_apart(said) == (said, [])


def test_what_an_approver_decides_on_is_never_reworded():
    said = "Step look failed with OSError: No route."
    part = Payload(commitment="0" * 64, state="shown", content=codec.encode(said), size=0)
    assert values.present(uuid4(), "summary", part).words == said
    assert values.present(uuid4(), "finding", part).error_type == "OSError"


def test_an_error_that_is_no_payload_stays_text():
    assert values.error("<b> It met OSError. The watchdog's log has the details.") == (
        "&lt;b&gt; It met an unexpected error. The watchdog&#x27;s log has the details."
        ' <span class="type">OSError</span>'
    )


def test_errors_that_the_sdk_quotes_whole():
    key = BusinessKey("pay", NamedCall(lambda order: None), "{order[total]}")
    with pytest.raises(cf.DefinitionError) as no_key:
        key({"order": {}})
    not_stored = faults.raised("inspecting it", KeyError("total"), "Convert it.").unstorable()
    for error in (no_key.value, not_stored):
        plain, types = error_types.set_apart(str(error))
        assert ("('total')" in plain, "KeyError" in plain, types) == (True, False, ["KeyError"])


STORED_BY = ("sdk/counterfoil/_definitions", "workers/engine", "workers/gateway")
ALSO = ("sdk/counterfoil/http.py", "console/notifications/dispatcher.py")
NAMES_A_TYPE = re.compile(r"type\(error\b.*\)\.__name__|(error|ending|how)(\.type|\['type'\])")


def sentences_with_a_type():
    """Each f-string that names an error's type, filled in, from the code whose words are stored."""
    paths = [path for folder in STORED_BY for path in (PROJECT / folder).rglob("*.py")]
    for path in (*paths, *(PROJECT / name for name in ALSO)):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.JoinedStr):
                said = "".join(map(_filled, node.values))
                if "OddError" in said:
                    yield said


def _filled(piece):
    if isinstance(piece, ast.Constant):
        return piece.value
    return "OddError" if NAMES_A_TYPE.fullmatch(ast.unparse(piece.value)) else "x"


def test_every_stored_sentence_that_names_a_type_is_known():
    found = list(sentences_with_a_type())
    assert len(found) > 10
    assert [said for said in found if error_types.set_apart(said)[1] != ["OddError"]] == []


def test_a_long_traceback_does_not_hide_an_errors_words(idle):
    error = codec.encode({"type": "Closed", "message": "No card.", "traceback": "frame\n" * 3000})
    task = idle.write(lambda draft: draft.add(f.TaskFailed(), error=error))
    client, url = signed_in("operator", agents=[idle.agent]), f"/tasks/{task.id}/"
    assert "The task failed: No card. Closed" in words(client.get("/"))
    page = words(client.get(url))
    assert "Error No card. Closed" in page and "The task failed. No card. Closed" in page
    assert "No card" not in words(signed_in("viewer").get(url))


def test_a_failed_step_on_the_pages_and_in_the_api(crew, target, order, operator):
    target.script(order, "answer", "raise")
    task = crew.start_agent("checked", order=order).reaches("failed")
    error = operator.get(f"/tasks/{task.id}")["error"]
    step, type, message = re.fullmatch(
        r"Step (\S+) failed with (\w+): (.*)", error["message"]
    ).groups()
    for url in (f"/tasks/{task.id}/", f"/attention/failed/{task.id}/"):
        html = unescape(signed_in("operator").get(url).text)
        assert f"Step {step} failed: {message}" in html
        assert f'<span class="type">StepFailed, {type}</span>' in html
        assert "failed with" not in re.sub("<pre>.*?</pre>", "", html, flags=re.DOTALL)
