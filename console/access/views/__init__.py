"""Signing in, one's own security, and the pages on which admins manage access."""
