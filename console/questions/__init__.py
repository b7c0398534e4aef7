"""Questions that agents put to people: their pages and routes."""
