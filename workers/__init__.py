"""Runs tasks, recovers from whatever stops them, and lets operators step in."""
