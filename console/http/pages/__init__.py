"""What all pages share. A view reads a form, calls one action and renders the result."""
