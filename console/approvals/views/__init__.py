"""Where people approve, edit and answer."""
