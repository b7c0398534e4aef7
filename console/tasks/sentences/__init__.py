"""How the events of a task read in a timeline."""
