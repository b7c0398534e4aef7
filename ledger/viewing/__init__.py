"""Reads events and payloads for pages and the API, showing each reader only what they may see."""
