"""Requests for approval, from opening one to the vote that decides it."""
