"""Run by the launcher as: python -m console.demo.shop PORT BOOKS"""

import sqlite3
import sys
from pathlib import Path

from console.demo.shop import statement
from console.demo.shop.books import Books
from console.demo.shop.server import Server
from counterfoil.supervision import process_group


def main(port: str, books: str) -> int:
    process_group.die_with_parent()
    try:
        server = Server(int(port), Books(Path(books)))
        statement.add_stray_refund(server.books)
    except sqlite3.Error as error:
        problem = f"cannot use {books} ({error}). Move that file away to start with empty books"
    except OSError as error:
        problem = f"cannot listen on port {port} ({error.strerror}). Start the demo again"
    else:
        server.serve_forever()
        return 0
    print(f"counterfoil: The demo's shop {problem}.", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
