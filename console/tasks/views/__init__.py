"""Finding and starting tasks, following one, and steering it."""
