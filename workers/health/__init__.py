"""Health figures. `measures` reads events, `rollups` keeps their sums, `figures` presents them."""
