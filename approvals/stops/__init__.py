"""What holds calls back whatever the policy says: emergency stops, a diverged log, restores."""
