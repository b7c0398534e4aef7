"""Who may do what: actors and their roles, and the accounts and credentials behind them."""
