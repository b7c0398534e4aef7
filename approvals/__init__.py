"""Decides whether a call may be sent: the policy, people's approvals, and stops."""
