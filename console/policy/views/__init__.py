"""The policy and the emergency stop."""
