"""Looks at the user's code: who wrote a frame, and hashes that tell whether code has changed."""
