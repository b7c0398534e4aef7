"""Who may do what: actors and their roles, and the accounts and credentials behind them.

Every change writes its rows and an event on the system chain in one transaction (`transactions`).
Anyone with database access can write a row, but only a holder of the keys can add an event. So a
row counts only while the chain agrees with it (`integrity` for credentials, `actors` for roles).
"""
