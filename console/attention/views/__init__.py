"""The home page: what needs this person."""
