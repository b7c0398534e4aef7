"""The fault campaign: real processes, random faults, and a checker. See docs/chaos.md."""
