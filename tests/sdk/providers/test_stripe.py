"""Stripe's objects as stored values, and the Stripe example on a worker that is killed."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest
import stripe

import counterfoil as cf
from counterfoil import codec
from examples.tests.local_stripe import KEY, LocalStripe
from tests.support.tasks import Run, approve
from tests.support.waiting import unique


@pytest.fixture(scope="module")
def server():
    with LocalStripe() as server:
        yield server


@pytest.fixture
def charge(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    addresses = {"api": server.environment["STRIPE_API_BASE"]}
    client = stripe.StripeClient(KEY, base_addresses=addresses, stripe_account="acct_1")
    return client.v1.charges.retrieve(server.charge())


def test_an_object_comes_back_equal_and_without_its_key(server, charge, monkeypatch):
    monkeypatch.setattr(stripe, "api_base", server.environment["STRIPE_API_BASE"])
    monkeypatch.setattr(stripe, "api_key", KEY)
    copy = codec.decode(stored := codec.encode(charge))
    assert (copy, type(copy), copy.stripe_account) == (charge, stripe.Charge, "acct_1")
    assert KEY.encode() not in stored
    assert codec.plain(stored)["amount"] == 50_000
    with pytest.raises(stripe.AuthenticationError):
        copy.refresh()


def test_a_process_that_has_not_yet_used_its_class_can_read_it(charge):
    read = "import sys, stripe; from counterfoil.codec import decode; "
    read += "print(decode(sys.stdin.buffer.read()).id)"
    said = subprocess.check_output([sys.executable, "-c", read], input=codec.encode(charge))
    assert said.decode().strip() == charge.id


def test_a_persons_verdict_can_give_one_as_json():
    @cf.tool(name=unique("tool"))
    def refund() -> list[stripe.Refund] | None: ...

    [given] = refund.schema.read_result([{"id": "re_1", "metadata": {"ticket": "42"}}])
    assert (type(given), given.metadata.ticket) == (stripe.Refund, "42")
    with pytest.raises(cf.InvalidInput):
        refund.schema.read_result(["re_1"])


def kill(processes):
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)


@pytest.mark.slow
def test_a_worker_that_is_killed_after_stripe_has_refunded_does_not_refund_again(own, server):
    commands, charge = own.commands, server.charge()
    commands.watchdog()
    first = commands.worker("examples.stripe_payments", 1, **server.environment)
    task = Run.start("return_desk", {"ticket": "42", "charge": charge, "cents": 25_000})
    request = task.pending_approval()
    server.rate_limits = 1
    server.before_answering = lambda: kill(first.family())
    approve(request)
    first.until(lambda: first.popen.poll() is not None, "the worker to be killed")
    server.before_answering = lambda: None
    commands.worker("examples.stripe_payments", 1, **server.environment)
    result = task.result()
    [refund] = server.refunds(charge)
    assert result == f"Refund {refund['id']} has succeeded."
    [succeeded] = task.events("intent.succeeded")
    assert (succeeded.facts.witness, succeeded.facts.attempt) == ("readback", 2)
    assert server.keys == [str(succeeded.facts.intent)] * 2
