"""The watchdog, which does whatever is due when no worker or request would do it."""
