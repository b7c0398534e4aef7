"""People's decisions on intents."""
