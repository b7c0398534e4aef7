"""This is a package so that its tests can share one worker, which is slow to start."""
