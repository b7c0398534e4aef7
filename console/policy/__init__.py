"""The policy and the emergency stop: their pages, routes and sentences."""
