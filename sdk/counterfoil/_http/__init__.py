"""Reads HTTP clients' errors and traffic. `counterfoil.http` is the public part."""
