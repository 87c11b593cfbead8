"""Short ways to write the nodes that act, and those that review them."""

import json

from tests.support.graphs import node, persona


def wire(usd):
    return ["wire", {"usd": usd}]


def call(id, depends_on=(), activity=None, **keys):
    keys = {"kind": "activity", "activity": activity or id, **keys}
    return {"id": id, "depends_on": list(depends_on), **keys}


def critic(id, reviews, *verdicts, depends_on=(), sim=None, **keys):
    say = [json.dumps({"approved": each, "feedback": "Shorter."}) for each in verdicts]
    return node(id, depends_on, {"say": say, **(sim or {})}, reviews=reviews, **keys)


def teller(name, *turns, **script):
    """An agent that has the bank's tools."""
    tools = ["wire", "balance", "pay"]
    return {"name": name, "persona": persona(name, tools=turns, **script), "tools": tools}


def inside(id, *nodes, **keys):
    return {"id": id, "kind": "subgraph", "nodes": list(nodes), **keys}


def auction(*agents, **keys):
    market = {"seed": 1, "exploration_rate": 0}
    return {"id": "job", "kind": "auction", "agents": list(agents), "market": market, **keys}
