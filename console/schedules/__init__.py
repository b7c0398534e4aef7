"""Schedules: their pages, routes and sentences."""
