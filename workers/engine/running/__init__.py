"""Runs one task under one lease."""
