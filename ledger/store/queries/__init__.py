"""SQL on the ledger's tables that the ORM cannot express, or not fast enough.

There is one module for each subject. It exports typed functions, and imports only from
ledger.format, ledger.models and ledger.store, so that any package may use it.
"""
