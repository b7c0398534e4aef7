"""The append-only record of everything, its one writer, and who may read it."""
