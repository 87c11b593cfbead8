"""One graph with every kind of node, a Swarm for it, and a model whose replies follow from its
input, so that a run's output is a checksum of all that happened in it."""

import hashlib
import json
import os
import re
import sys
import time
from urllib.request import urlopen

from smythe_temporal import Swarm, idempotency_key, tool
from tests.memory.operations import block, fact
from tests.support.graphs import gate, graph
from tests.support.simulator import text_of, turn_of

DOCUMENTS = {
    "lease.txt": "A fictional lease. The rent rises by three percent each year.",
    "loan.txt": "A fictional loan. It falls due on a change of control.",
}
QUOTE = '[loan.txt: "It falls due on a change of control"]'
PAST_THE_HEARTBEAT_S = 12


def _act(what):
    """The counter is outside the product, and its answer says how this code misbehaves."""
    if counter := os.environ.get("EFFECTS_URL"):
        with urlopen(counter, f"{what} {idempotency_key()}".encode(), timeout=600) as answer:
            fault = answer.read().decode()
        if fault == "code_ends_its_process":
            os._exit(1)
        if fault == "code_raises_system_exit":
            sys.exit(3)
        # The shorter pause leaves time to die before reporting.
        time.sleep(PAST_THE_HEARTBEAT_S if fault.startswith("code_blocks") else 0.4)
    return f"{what} done"


def send(letter: str) -> str:
    return _act(letter)


@tool(needs_approval=True)
def pay(payee: str) -> str:
    return _act(payee)


def archive(text: str) -> str:
    return _act("archive")


def lint(text: str) -> dict:
    return {"approved": "linted" in text, "feedback": "Lint it."}


async def look(item: str) -> str:
    """It runs on the worker's event loop."""
    return _act(f"look {item}")


swarm = Swarm(tools=[send, pay], activities=[archive, lint, look])
ANSWER, EVENT_DATA = "A fictional policy", {"case": "K-4711", "notes": "word " * 300}


def _node(id, *depends_on, **keys):
    return {"id": id, "label": f"Task {id}.", "depends_on": list(depends_on), **keys}


def _agent(name, **keys):
    return {"name": name, "persona": f"Role {name}.", **keys}


NODES = [
    _node("flags", kind="map", over="docs", each={"label": "Task read."}, reduce=_node("sum")),
    _node("research", "flags", docs=True, cite=True),
    _node("clerk", agent=_agent("clerk", tools=["send", "pay"])),
    _node("part", kind="subgraph", goal="Task plan."),
    _node("desk", "part", kind="handoff", agents=[_agent("front"), _agent("back")]),
    _node("book", delegate={"max_depth": 1}),
    _node("tender", "book", kind="auction", agents=[_agent("bidder")], judge=_agent("judge")),
    _node("notes", "part", memory=True),
    _node("sort", output_schema={"type": "object"}),
    _node("spare", "sort", when="sort.amount > 5000"),
    _node("never", "spare"),
    _node("policy", "sort", kind="question", when="sort.lines.exists(x, x > 1)"),
    _node("report", "sort", kind="wait", event="report-${sort.amount}"),
    _node("cool", "report", kind="wait", for_s=2),
    _node("reply", kind="wait", event="reply", timeout_s=3, on_timeout="continue"),
    _node("chase", "reply", "cool", when="reply == null", label="Task chase. See ${cool.case}."),
    _node("lint", kind="activity", activity="lint", args=["${chase}"], reviews="chase")
    | {"read_only": True},
    gate("small", ["sort", "never"], when="sort.amount > 5000"),
    _node("draft", "research", "notes", "clerk", "desk", "tender", "policy", "lint", "small"),
    _node("red", reviews="draft"),
    gate("signoff", ["red"]),
    _node("file", "signoff", kind="activity", activity="archive", args=["${signoff}"]),
    _node("letter", "signoff"),
]
KEYS = {"goal": "Exercise every kind of node.", "synthesis": "llm_merge", "max_concurrency": 4}
GRAPH = graph(*NODES, **KEYS)

TURNS = {
    "research": [["search_documents", {"query": "control"}]],
    "clerk": [
        [["send", {"letter": "first"}], ["send", {"letter": "second"}]],
        ["pay", {"payee": "supplier"}],
        ["send", {"letter": "third"}],
    ],
    "front": [["handoff", {"target_agent": "back", "message": "Yours."}]],
    "book": [["delegate", {"tasks": ["Task one.", "Task two."]}]],
}


def _hash(text):
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def brain(request, essence=str):
    """`essence` picks what of a prompt its reply depends on."""
    # Memory is told the time, and the planner what is left of the budget. Faults change both.
    texts = text_of(request["messages"]), text_of(request.get("system"))
    prompt, system = (re.sub("(It is now|The budget is) .*", "", text) for text in texts)
    schema = json.dumps(request.get("output_config", ""))
    name = re.findall(r"Role (\w+)", system) or re.findall(r"Task (\w+)\.", prompt) or ["merge"]
    say = f"{name[-1]}:{_hash(essence(prompt))} {'word ' * 300}"
    if "depends_on" in schema:
        say = json.dumps({"nodes": [_node("p1"), _node("p2", "p1")]})
    elif "approved" in schema:
        say = json.dumps({"approved": "mended" in prompt, "feedback": "Mend it."})
    elif name[-1] == "judge":
        say = json.dumps({"quality": 0.9, "reason": "Sound."})
    elif name[-1] == "sort":
        say = json.dumps({"digest": say, "amount": 700, "lines": [1, 2]})
    elif name[-1] == "chase":
        say += "linted" * ("Lint it" in prompt)
    elif name[-1] == "notes":
        say += block(fact("Lender", "A fictional bank"))
    elif name[-1] in ("draft", "research"):
        say += f"{'mended' * ('Mend it' in prompt)} {QUOTE}"
    id = _hash(f"{essence(system)} {essence(prompt)} {turn_of(request)} {'approved' in schema}")
    return {"id": f"{name[-1]} {id}", "say": say, "tools": TURNS.get(name[-1], [])}
