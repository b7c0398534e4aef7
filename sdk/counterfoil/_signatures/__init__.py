"""Works with a function's signature: binds arguments, and validates them against type hints."""
