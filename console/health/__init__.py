"""The health figures, as charts."""
