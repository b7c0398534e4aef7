"""Routes for the policy and the emergency stop."""
