"""Turns what a function returned or raised into a report, with its cost and without secrets."""
