"""The Attention page, which lists whatever needs a person, and its routes."""
