"""Turns events into the lines of a timeline, for every page that shows one."""
