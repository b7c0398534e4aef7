"""The Merkle log over all events: sealing it, keeping its checkpoint, and proving things by it."""
