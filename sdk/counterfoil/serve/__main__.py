import sys

from counterfoil.serve._command import main

if __name__ == "__main__":  # A tool that uses multiprocessing's "spawn" imports this again.
    sys.exit(main())
