"""The manual's pages, and the code in them."""

import re
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[3]  # Not from tests.support, which needs Django.
PAGES = [
    PROJECT / "README.md",
    PROJECT / "CHANGELOG.md",
    PROJECT / "examples/README.md",
    *sorted((PROJECT / "docs").rglob("*.md")),
]


def text(page):
    return (PROJECT / page).read_text()


def blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", text(page), re.S)


def prose(page):
    return re.sub(r"```.*?```", "", text(page), flags=re.S)
