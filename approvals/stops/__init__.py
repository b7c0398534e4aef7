"""What stops tools from being sent: an emergency stop, an integrity alarm or a restore."""
