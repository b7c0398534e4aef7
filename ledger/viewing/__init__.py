"""The record as one person may see it."""
