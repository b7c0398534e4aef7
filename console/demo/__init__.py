"""What `counterfoil demo` runs: sample agents, a shop for them to act on, and their first tasks."""
