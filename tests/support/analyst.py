"""A loopback model for the diligence graph. It searches, reads, quotes, and invents some quotes."""

import hashlib
import json
import re

from smythe_temporal.documents import parse_citations
from tests.support.simulator import text_of, turn_of

INVENTED = "The seller guarantees a tenfold return on the moon base"
LONGEST_PROMPT = 500_000
_DOCUMENT = re.compile(r'<document-\w+ file=(".*?") note=.*?\n(.*?)\n</document-', re.DOTALL)


def documents_in(text):
    return [(json.loads(name), body) for name, body in _DOCUMENT.findall(text)]


def true_citation(name, body):
    """Twelve words as they stand, with no page, which the check must supply."""
    found = re.search(r"(?<= )(?:[A-Za-z]+ ){11}[A-Za-z]+(?= )", body)
    return f'[{name}: "{found[0]}"]' if found else ""


def analyst(request):
    text, first = text_of(request["messages"]), text_of(request["messages"][0])
    if len(text) > LONGEST_PROMPT:
        return {"id": "oversized", "fail": [400] * 1000}
    if claims := re.findall(r"(?m)^# Claim (\d+)$", first):
        return {"id": "judge", "say": json.dumps(dict.fromkeys(claims, "supported"))}
    seen, fingerprint = documents_in(text), hashlib.sha256(first.encode()).hexdigest()
    script = {"id": "writer"}
    if request.get("tools"):
        file = seen[0][0] if seen else ""
        search = ["search_documents", {"query": "change of control"}]
        script = {"id": "researcher", "tools": [search, ["read_document", {"file": file}]]}
    elif seen:
        script = {"id": f"reader {seen[0][0]} {fingerprint[:8]}"}
    carried = [text[c.start : c.end] for c in parse_citations(first) if not c.malformed]
    citations = [true_citation(*each) for each in seen[:3]] + [
        c for c in carried if "FILE" not in c
    ]
    mending = "failed the check" in text
    # A third invent a quote, and half of those keep it when told. The memo always does.
    if "final memo" in first or int(fingerprint, 16) % (6 if mending else 3) == 0:
        citations.insert(0, f'[{seen[0][0] if seen else "about.md"}: "{INVENTED}"]')
    lines = [f"- A finding {each}" for each in citations[:60] if each]
    padding = "Notes. " * 1000 if seen and not turn_of(request) else ""
    return {**script, "say": "\n".join(["Findings", padding, *lines])}


def careful_analyst(request):
    """Its memo drops the invented quotes when it is told of them, so `--yes` can approve it."""
    script, text = analyst(request), text_of(request["messages"])
    if "final memo" in text and "failed the check" in text:
        script["say"] = "\n".join(x for x in script["say"].splitlines() if INVENTED not in x)
    return script
