"""The auditors' pages and routes, and the watchdog's duties that seal and check the ledger."""
