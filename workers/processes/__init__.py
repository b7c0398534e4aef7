"""The long-running programs: a worker's supervisor and children, and the watchdog."""
