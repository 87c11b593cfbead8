"""Writes docs/nodes.md from the classes of the kinds: `make schema` runs it."""

import inspect
import json
from pathlib import Path

from smythe_temporal.spec.node import Node, kinds

PAGE = Path(__file__).with_name("nodes.md")
HEAD = """# Kinds of node

<!-- Written by docs/write_nodes.py. Edit the docstrings, and run `make schema`. -->

Every key that a node can have, in a [graph file](graphs.md) or as `Node(kind=…, …)` in Python.
A node with no `kind` is an agent.
"""


def table(kind, keys):
    properties = kind.model_json_schema()
    if "$ref" in properties:  # a kind that holds nodes refers to itself
        properties = properties["$defs"][kind.__name__]
    rows = ["| Key | Meaning | Default |", "|---|---|---|"]
    for key in keys:
        about = properties["properties"][key]
        default = about.get("default")
        shown = "" if default in (None, "", [], {}) else f"`{json.dumps(default).strip(chr(34))}`"
        rows.append(f"| `{key}` | {' '.join(about['description'].split())} | {shown} |")
    return "\n".join(rows)


def page():
    common = [key for key in Node.model_fields if key != "kind"]
    sections = [HEAD, f"## Every node\n\n{table(kinds()['agent'], common)}\n"]
    for name, kind in kinds().items():
        # Its own keys first, then those that it shares with other kinds.
        keys = [key for owner in kind.__mro__ for key in inspect.get_annotations(owner)]
        own = [
            key
            for key in dict.fromkeys(keys)
            if key in kind.model_fields.keys() - Node.model_fields.keys()
        ]
        sections.append(f"## {name}\n\n{inspect.getdoc(kind)}\n\n{table(kind, own)}\n")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
