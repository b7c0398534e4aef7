"""Retention, legal holds and erasure: their pages and routes."""
