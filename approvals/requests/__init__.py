"""Requests for approval: opening and closing them, votes, edits, and who is being asked."""
