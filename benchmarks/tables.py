"""Puts the tables and chart of the last `make bench` into the docs: python -m benchmarks.tables"""

import re
import shutil
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def publish(folder: Path, rows: list[list[str]]) -> None:
    """Prints a table, and keeps it in the folder under its first heading."""
    lines = [f"| {' | '.join(row)} |\n" for row in rows]
    table = "".join([lines[0], "|---" * len(rows[0]) + "|\n", *lines[1:]])
    (folder / f"{re.sub(r'[^a-z]+', '', rows[0][0].lower())}.table").write_text(table)
    print(table, flush=True)


def copy_to_docs(folder: Path) -> None:
    """Each table replaces the one that has the same first heading."""
    page = DOCS / "benchmarks.md"
    text = page.read_text("utf-8")
    for file in folder.glob("*.table"):
        table = file.read_text()
        heading = table.split("|")[1]
        [old] = re.findall(rf"^\|{re.escape(heading)}\|.*\n(?:\|.*\n)+", text, re.MULTILINE)
        text = text.replace(old, table)
    page.write_text(text, "utf-8")
    shutil.copy(folder / "speed.svg", DOCS / "images")


if __name__ == "__main__":
    copy_to_docs(Path("build/bench"))
