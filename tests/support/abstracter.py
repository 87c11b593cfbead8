"""A scripted model for maps with columns. It reads lines such as `The cap is 500.`"""

import json
import re

from tests.support.simulator import text_of

DOCUMENT = re.compile(r'<(document-\w+) file="(.*?)".*?\n(.*?)\n</\1>', re.DOTALL)
FILLER = "Nothing of note is said in this line.\n" * 3000
"""More than fits into one piece."""


def table_map(*columns, **keys):
    asked = {name: {"type": "number", "ask": f"What is the {name}?"} for name in columns}
    return {"id": "m", "kind": "map", "over": "docs", "columns": asked, **keys}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def abstracter(sim, settle=None, **scripts):
    """Calls are counted as `FILES: COLUMNS`, or as `settle`. `scripts` go by a file's stem."""

    def brain(request):
        prompt = text_of(request["messages"][0])
        columns = re.findall(r"(?m)^- (\w+):", prompt.partition("The questions:")[2])
        if "Part 1 answered" in prompt:
            return {"id": "settle", **settle}
        answers = {name: {"quote": "", "value": None} for name in columns}
        documents = DOCUMENT.findall(prompt)
        for _, file, text in documents:
            for found in re.finditer(r"The (\w+) is (\d+)\.", text):
                if found[1] in answers:
                    answers[found[1]] = {"quote": f'[{file}: "{found[0]}"]', "value": int(found[2])}
        files = [file for _, file, _ in documents]
        script = scripts.get(files[0].rpartition("/")[2].partition(".")[0], {})
        return {
            "id": f"{' '.join(files)}: {' '.join(columns)}",
            "say": json.dumps(answers),
            **script,
        }

    sim.brain = brain


def said(**answers):
    return {"say": json.dumps(answers)}


def grid(table):
    return {row.item: [(x.state, x.value) for x in row.cells.values()] for row in table.rows}
