"""What each command does. `console.cli.main` loads Django before it imports one of these."""
