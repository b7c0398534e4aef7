#!/usr/bin/env python
"""Offers the `counterfoil` commands, and Django's own for development."""

import sys

from console.cli.main import manage

if __name__ == "__main__":
    sys.exit(manage())
