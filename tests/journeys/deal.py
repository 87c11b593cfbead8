"""A room of three files, a graph that reads it, and a model that quotes it."""

from smythe_temporal.documents import parse_citations
from tests.support.analyst import documents_in
from tests.support.graphs import graph
from tests.support.simulator import text_of

TEXTS = {
    "3 Deals/lease.txt": "The rent is one hundred dollars a month.",
    "3 Deals/loan.txt": "The loan falls due on any sale of the company.",
    "about.txt": "The company makes robots for warehouses.",
}


def write_room(tmp_path):
    for name, text in TEXTS.items():
        (tmp_path / "room" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "room" / name).write_text(text)
    return tmp_path / "room"


def quoting(request):
    """Quotes each document that it is shown, and passes on each citation."""
    text = text_of(request["messages"])
    seen = documents_in(text)
    own = [f'[{name}: "{body.splitlines()[-1]}"]' for name, body in seen]
    carried = [text[each.start : each.end] for each in parse_citations(text)]
    return {"id": seen[0][0] if seen else "writer", "say": " ".join(["So", *own, *carried])}


def reading(label="Read ${item}", **each):
    return graph(
        {"id": "m", "kind": "map", "over": "docs", "each": {"label": label, **each}, "reduce": {}},
        {"id": "memo", "label": "Write it up.", "depends_on": ["m"], "cite": True},
    )
