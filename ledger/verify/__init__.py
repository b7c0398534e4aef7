"""Checks the live ledger, and restores its query tables from the events."""

from ledger.verify.chains import check_task
from ledger.verify.everything import verify

__all__ = ["check_task", "verify"]
