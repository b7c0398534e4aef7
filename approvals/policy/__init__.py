"""The policy, which says whether a call is allowed, denied or needs approval.

`rules`, `conditions`, `parsing`, `evaluation`, `gates`, `argument_kinds` and `wording` are pure:
they use no Django, database or clock. The other modules connect them to the ledger.
"""
