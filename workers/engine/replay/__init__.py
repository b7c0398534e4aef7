"""Reads what a task has recorded, and matches the calls that its code makes with that."""
