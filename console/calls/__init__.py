"""Tool calls and the verdicts on those in doubt: pages, routes and sentences."""
