"""The REST routes for remote tasks. `workers.remote` does their work."""
