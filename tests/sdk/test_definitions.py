"""Mistakes that the SDK catches where they are written."""

import pickle
import socket
import subprocess
import sys
from datetime import timedelta
from decimal import Decimal

import pytest

import counterfoil as cf
from counterfoil import codec
from counterfoil._definitions.business_key import BusinessKey
from counterfoil._options import backoff
from counterfoil._results import redaction
from counterfoil._signatures.arguments import NamedCall
from tests.support.waiting import unique


def refund(ticket: str, amount: Decimal = Decimal(1)):
    raise AssertionError("It must not run.")


def tool(**options):
    return cf.tool(name=unique("refund"), **options)(refund)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"key": "{tikcet}"}, "needs 'tikcet', but the arguments are: ticket, amount"),
        ({"key": "ticket"}, "names no argument"),
        ({"key": "{ticket"}, "not a valid template"),
        ({"key_lifetime": 5}, "no key"),
        ({"timeout": 0}, "more than zero"),
        ({"timeout": "5"}, "takes seconds or a timedelta"),
        ({"settle": float("nan")}, "zero or more"),
        ({"retry": 0}, "whole number from 1"),
        ({"idempotent": timedelta(seconds=30)}, "longer than the timeout"),
        ({"approval": True}, "takes cf.Approval"),
        ({"approval": cf.Approval(when=lambda total: total > 1)}, "needs 'total'"),
    ],
)
def test_an_option_that_cannot_work_is_refused(options, said):
    with pytest.raises(cf.DefinitionError, match=said):
        tool(**options)


def test_two_tools_of_one_name_are_refused():
    with pytest.raises(cf.DefinitionError, match="Two tools are named"):
        cf.tool(name=tool().name)(refund)


def test_a_tool_called_outside_a_task_does_not_run():
    with pytest.raises(cf.MisplacedCall, match="outside a task"):
        tool()("42")


def test_a_step_called_outside_a_task_is_a_plain_call():
    assert cf.step(name="double")(lambda n: n * 2)(4) == 8


def test_an_agent_whose_input_could_not_be_checked_is_refused():
    def agent(link: socket.socket): ...

    with pytest.raises(cf.DefinitionError, match="the type of 'link'"):
        cf.agent(name=unique("agent"))(agent).document()


def test_equal_amounts_make_one_business_key():
    key = BusinessKey("refund", NamedCall(refund), "{ticket}:{amount}")
    amounts = [250, 250.0, Decimal("250.00"), Decimal("2.5E+2")]
    assert {key({"ticket": "42", "amount": amount}) for amount in amounts} == {"42:250"}


def test_backoff_doubles_with_jitter_up_to_its_ceiling():
    retry = cf.Retry(99, delay=1, max_delay=8)
    for attempt, ceiling in [(1, 1), (2, 2), (3, 4), (4, 8), (90, 8)]:
        waits = {backoff(retry, attempt) for _ in range(20)}
        assert len(waits) > 1
        assert ceiling / 2 <= min(waits) <= max(waits) <= ceiling


def test_importing_the_sdk_loads_no_server():
    code = "import sys, counterfoil; print({'django', 'celery', 'psycopg'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_compensation_keeps_the_result_of_a_tool_with_secrets_secret():
    def undo(result):
        pass

    with pytest.raises(cf.DefinitionError, match=r"takes result\. Mark it secret"):
        tool(secret="ticket").compensate(cf.tool(name=unique("undo"))(undo))
    undo.__name__ = unique("undo")
    assert tool(secret="ticket").compensate(undo).secret == {"result"}


@pytest.mark.parametrize(
    ("secret", "message", "shown"),
    [
        (b"\x00key-bytes", repr(b"\x00key-bytes"), "b'[secret]'"),
        ("line one of it\nline two of it", "line one of it line two of it", "[secret] [secret]"),
        ("0123456789abcdefghij", "Bad: 0123456789abcd...", "Bad: [secret]..."),
        ({"pin": 4321}, "Not 4321, nor 432.", "Not [secret], nor 432."),
    ],
)
def test_a_secret_is_blanked_however_it_is_quoted_or_cut(secret, message, shown):
    assert redaction.scrubbed(message, codec.encode({"key": secret}), ["key"]) == shown


@pytest.mark.parametrize(("answer", "gated"), [(None, True), (True, True), (False, False)])
def test_a_condition_that_returns_nothing_waives_no_approval(answer, gated):
    declare = cf.tool(name=unique("pay"), approval=cf.Approval(when=lambda: answer))
    assert declare(lambda: None)._needs_approval({}) is gated


@pytest.mark.parametrize("error", [cf.StepFailed("No.", type="OSError"), cf.Pending("t", "timer")])
def test_errors_can_pass_between_processes(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))
