"""Runs a task in the user's own process, with the server as its backend."""
