"""Finds tasks and calls for the people who look for them."""
