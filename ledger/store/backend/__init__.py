"""Counterfoil's database backend for Django. Django looks for it in the module `base`."""
