"""Runs an agent's code: where it is, which call comes next, and who runs at the same time."""
