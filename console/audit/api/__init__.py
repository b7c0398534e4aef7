"""Routes for the log, its proofs and checks, search and exports."""
