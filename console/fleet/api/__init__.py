"""Routes for agents, workers and backlogs."""
