"""The life of a task: creation, waits, endings, retries, forks and undoing."""
