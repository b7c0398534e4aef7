"""What a policy says and what it decides. Pure: no database, clock or settings."""
