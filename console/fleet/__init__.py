"""Agents and the workers that run them: their pages and routes."""
