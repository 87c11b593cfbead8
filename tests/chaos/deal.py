"""What a run under faults is given: the graph of every kind, and work that cannot be done."""

import re

from tests.chaos import everything
from tests.client.erasing.traces import MARKER
from tests.memory.operations import block, fact

GAPS = {"tour.mp4": "tour.mp4", "refused": "simulated 400"}
"""Words that show each gap. A node's id would be in a report in any case."""
DOCUMENTS = {name: f"{text} {MARKER}." for name, text in everything.DOCUMENTS.items()}
DOCUMENTS["tour.mp4"] = "\0\0\0\x18ftypmp42"
FALSE_QUOTE = '[lease.txt: "The rent never rises at all"]'
KEYS = everything.KEYS | {"goal": f"Value {MARKER}, which is fictional."}
_LOOK = {"kind": "activity", "activity": "look", "args": ["${item}"], "read_only": True}
NODES = [
    {"id": "refused", "label": "Task refused.", "failure_policy": "skip"},
    # No fault may turn this into a gap.
    {"id": "aside", "label": "Task aside.", "failure_policy": "skip", "depends_on": ["refused"]},
    {"id": "looks", "kind": "map", "over": ["a", "b", "c"], "each": _LOOK, "depends_on": ["book"]},
    *(
        node | {"depends_on": [*node["depends_on"], "aside"]} if node["id"] == "draft" else node
        for node in everything.NODES
    ),
]
_NEWER = {"sort", "spare", "never", "policy", "report", "cool", "reply", "chase", "lint", "small"}
_NEWER |= {"looks"}
NODES_OF_0_1_1 = [
    node | {"depends_on": [id for id in node.get("depends_on", []) if id not in _NEWER]}
    for node in NODES
    if node["id"] not in _NEWER
]
_OWN_CHOICE = {"aside": False, "draft": True, "sort": True, "letter": True}
"""A call that fails in a batch is left to its node, so `aside` would rightly be skipped."""
NODES_IN_BATCHES = [
    node | {"batch": _OWN_CHOICE[node["id"]]} if node["id"] in _OWN_CHOICE else node
    for node in NODES
]


def brain(request, essence=str):
    script = everything.brain(request, essence)
    match script["id"].split()[0]:
        case "refused":
            script["fail"] = [400] * 99
        case "merge":
            script["say"] += f"{MARKER}. {everything.QUOTE} {FALSE_QUOTE}"
        case "notes":
            script["say"] = script["say"].partition(" word")[0] + block(fact(MARKER, "A target"))
    return script


def in_any_release(prompt):
    """Releases word their prompts differently, but put the same texts into them."""
    texts = r"\b[a-z0-9]+:[0-9a-f]{12}\b|The rent rises|It falls due on|Mend it|\w+ done\b"
    return " ".join(sorted(set(re.findall(texts, prompt))))
