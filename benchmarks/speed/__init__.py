"""Times Counterfoil beside DBOS and LangGraph. docs/benchmarks.md has the method."""
