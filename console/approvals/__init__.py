"""Requests for approval and the votes on them: pages, routes and sentences."""
