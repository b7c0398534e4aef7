"""A worker's side of `counterfoil.supervision`: its host, and what its children run."""
