"""Short ways to write what a model would ask of its memory."""

import json


def fact(label, text="", **properties):
    return {"op": "upsert_node", "label": label, "text": text, "properties": properties}


def edge(source, target, relationship="ASSOCIATED"):
    return {"op": "create_edge", "source": source, "target": target, "relationship": relationship}


def event(text, **keys):
    return {"op": "create_event", "text": text, **keys}


def skill(label, text, *tools):
    return {"op": "register_skill", "label": label, "text": text, "tools": list(tools)}


def trigger(text, **keys):
    return {"op": "set_trigger", "text": text, **keys}


def block(*operations):
    return f"<MEMORY_EXTRACT>{json.dumps(operations)}</MEMORY_EXTRACT>"


def texts(entries):
    return [entry.text for entry in entries]
