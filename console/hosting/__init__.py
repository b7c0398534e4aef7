"""Prepares a process to import and run a user's agents."""
