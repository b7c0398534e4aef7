"""The Merkle log over all events: sealing, checkpoints, proofs, alarms and key rotation."""
