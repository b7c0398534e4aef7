"""What each command does. `console.cli.main` has their flags, and has loaded Django by now."""
