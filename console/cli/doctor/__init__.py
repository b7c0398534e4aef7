"""What `counterfoil doctor` looks at. It changes nothing, and each fault comes with its fix."""
