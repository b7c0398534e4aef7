"""Everything that people and programs touch: pages, the REST API, commands and the demo."""
