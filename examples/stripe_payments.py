"""Refunds and charges through the official `stripe` client.

STRIPE_API_KEY is the key. STRIPE_API_BASE names another server than Stripe's, such as localstripe.
"""

import functools
import os

import stripe

import counterfoil as cf


@functools.cache
def payments() -> stripe.StripeClient:
    other = os.environ.get("STRIPE_API_BASE")
    addresses = dict.fromkeys(["api", "connect", "files", "meter_events"], other) if other else {}
    return stripe.StripeClient(os.environ["STRIPE_API_KEY"], base_addresses=addresses)


@cf.tool(
    key="{ticket}:{charge}",
    approval=cf.Approval(when=lambda cents: cents > 10_000),
    refusals=stripe.InvalidRequestError,
    retryable=stripe.RateLimitError,
)
def refund_charge(ticket: str, charge: str, cents: int) -> stripe.Refund:
    call = cf.current_call().key
    refund = {"charge": charge, "amount": cents, "metadata": {"ticket": ticket, "call": call}}
    return payments().v1.refunds.create(refund, {"idempotency_key": call})


@refund_charge.readback
def find_refund(charge: str):
    # A list is up to date at once. Stripe's search lags, and would call a new refund absent.
    for refund in payments().v1.refunds.list({"charge": charge}).auto_paging_iter():
        if refund.metadata.to_dict().get("call") == cf.current_call().key:
            return cf.Found(refund)
    return cf.Absent()


@refund_charge.describe
def describe_refund(charge: str, cents: int) -> str:
    return f"Refund {cents // 100}.{cents % 100:02} of {charge}"


@cf.agent
def return_desk(ticket: str, charge: str, cents: int) -> str:
    try:
        refund = refund_charge(ticket, charge, cents)
    except (cf.Rejected, cf.NotExecuted) as error:
        return f"Not refunded: {error}"
    return f"Refund {refund.id} has {refund.status}."


@cf.tool(refusals=stripe.CardError, retryable=stripe.RateLimitError)
def charge_card(customer: str, cents: int) -> stripe.Charge:
    call = cf.current_call().key
    charge = {"customer": customer, "amount": cents, "currency": "usd", "metadata": {"call": call}}
    return payments().v1.charges.create(charge, {"idempotency_key": call})


@charge_card.readback
def find_charge(customer: str):
    for charge in payments().v1.charges.list({"customer": customer}).auto_paging_iter():
        # Stripe keeps a declined charge too, but that one took no money.
        is_ours = charge.metadata.to_dict().get("call") == cf.current_call().key
        if is_ours and charge.status != "failed":
            return cf.Found(charge)
    return cf.Absent()


@cf.agent
def renewal(customer: str, cents: int) -> str:
    try:
        return f"Paid with {charge_card(customer, cents).id}."
    except cf.NotExecuted as error:
        if error.type == "CardError":
            return f"Ask for another card. {error}"
        raise
