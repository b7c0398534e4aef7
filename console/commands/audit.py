"""Commands that check and prove the ledger."""

import ledger.verify
from console import startup


def verify() -> int:
    with startup.ledger():
        report = ledger.verify.verify()
    for damage in report.damage:
        print(f"{damage} [{damage.kind}]")
    if report.damage:
        chains = report.tasks + 1
        print(f"The ledger is NOT intact. Damaged chains: {len(report.damage):,} of {chains:,}.")
        return 1
    print(f"The ledger is intact. Tasks: {report.tasks:,}. Events: {report.events:,}.")
    return 0
