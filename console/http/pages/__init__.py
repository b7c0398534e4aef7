"""The pages. A view parses its input, calls one action and presents the result."""
