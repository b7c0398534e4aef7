"""What each command does. `console.cli` has their flags, and has loaded Django by now."""
