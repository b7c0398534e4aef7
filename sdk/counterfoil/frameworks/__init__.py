"""Guards for agents built with other libraries. docs/frameworks.md is the manual.

Each of `langchain`, `openai_agents`, `pydantic_ai` and `autogen` has a `Guard`, and imports its
library only when it is itself imported.
"""
