"""Fictional contracts, and a scripted reader whose table has a cell in every state."""

import json
import re

from tests.support.abstracter import DOCUMENT
from tests.support.simulator import text_of
from tests.web.site import api

COLUMNS = {
    "change_of_control": {
        "type": "choice",
        "options": ["Free", "Notice", "Consent"],
        "ask": "What does a change of control need?",
    },
    "liability_cap": {"type": "money", "ask": "What amount may liability not exceed?"},
    "notice_days": {"type": "number", "ask": "How many days of notice end the agreement?"},
    "expires": {"type": "date", "ask": "When does the agreement end?"},
    "exclusive": {"type": "boolean", "ask": "Is the supply exclusive?"},
    "governing_law": {"type": "text", "ask": "Which law governs it?"},
}
TABLE = {"id": "contracts", "kind": "map", "over": "docs", "columns": COLUMNS}
CLAUSES = {
    "change_of_control": "Upon a change of control of the Customer, the rule is: {}",
    "liability_cap": "The liability of the Supplier shall not exceed ${}",
    "notice_days": "Either party may terminate on {} days of written notice",
    "expires": "This agreement ends on {}",
    "exclusive": "The supply is {}",
    "governing_law": "This agreement is governed by the laws of {}",
}
TERMS = {
    "alder": ["Consent", "250,000", 30, "2031-03-31", "exclusive", "New York"],
    "birch": ["Notice", "1,200,000", 120, "2029-12-31", "open", "Delaware"],
    "cedar": ["Free", "90,000", 9, "2033-06-30", "open", "England"],
    "elm": [None, None, 60, "2030-01-15", None, "Ontario"],
}


def contract(name, terms):
    clauses = [clause.format(x) for clause, x in zip(CLAUSES.values(), terms, strict=True) if x]
    numbered = (f"{number}. {clause}." for number, clause in enumerate(clauses, 1))
    return "\n".join([f"A fictional supply agreement with {name.title()}.", *numbered])


FILES = {f"{name}.txt": contract(name, terms) for name, terms in TERMS.items()}
FILES["birch.txt"] += "\n7. Despite clause 3, notice of 45 days is enough."


def answers_for(file, text):
    answers = {name: {"quote": "", "value": None} for name in COLUMNS}
    for name, clause in CLAUSES.items():
        pattern = re.escape(clause).replace(r"\{\}", "(.+)")
        if found := re.search(rf"(?m){pattern}(?=\.$)", text):
            value = found[1]
            if name in ("liability_cap", "notice_days"):
                value = int(value.replace(",", ""))
            value = value == "exclusive" if name == "exclusive" else value
            answers[name] = {"quote": f'[{file}: "{found[0]}"]', "value": value}
    answers["liability_cap"]["currency"] = "USD"
    return answers


def reader(sim, **scripts):
    """It misreads Cedar's cap until it is told to look again. `scripts` go by a file's stem."""
    usual = sim.brain

    def brain(request):
        said = text_of(request["messages"])
        if not (documents := DOCUMENT.findall(text_of(request["messages"][0]))):
            return usual(request)
        _, file, text = documents[0]
        answers, stem = answers_for(file, text), file.rpartition("/")[2].partition(".")[0]
        if stem == "cedar" and "Look again" not in said:
            answers["liability_cap"]["value"] = 900_000
        if "Despite clause 3" in text:
            answers["notice_days"]["quote"] += f' [{file}: "notice of 45 days is enough"]'
            answers["notice_days"] |= {"value": None, "conflict": True}
        return {"id": stem, "say": json.dumps(answers), **scripts.get(stem, {})}

    return brain


async def start(site, *nodes, files=FILES, **keys):
    request = {"graph": {"nodes": list(nodes)}, "name": "Project Heron", **keys}
    parts = [("request", ("run.json", json.dumps(request)))]
    parts += [("documents", each) for each in files.items()]
    answer = await site.http.post(api(), files=parts)
    assert answer.status_code == 202, answer.text
    return answer.json()["id"]
