"""Short agents to run and to copy. README.md lists them."""
