"""What needs a person. Nothing here has a time window: an item stays until it is settled."""
