"""The pages that find, start, follow and steer tasks."""
