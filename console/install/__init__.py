"""What an installation runs on: its PostgreSQL, its schema and the launcher."""
