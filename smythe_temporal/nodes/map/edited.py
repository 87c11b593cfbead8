"""Makes a person's edit again, in the output of a map that has collected its items anew."""

import json
import re
from collections import Counter
from difflib import SequenceMatcher
from typing import Any

from smythe_temporal.planning.synthesis import loosely_parsed

Rows = dict[tuple[str, int], dict[str, Any]]
_ABSENT = object()


def with_edited_rows(output: str, before: str, after: str) -> str:
    """Returns the rows with each field, and each whole row, that the edit changed."""
    rows, old, new = map(_rows_in, (output, before, after))
    for item in old.keys() - new.keys():
        rows.pop(item, None)
    for item, row in new.items():
        if item not in old:
            rows[item] = row
        elif item in rows:
            was = old[item]
            changed = [x for x in was | row if was.get(x, _ABSENT) != row.get(x, _ABSENT)]
            merged = rows[item] | {key: row.get(key, _ABSENT) for key in changed}
            rows[item] = {key: value for key, value in merged.items() if value is not _ABSENT}
    return json.dumps(list(rows.values()), ensure_ascii=False, indent=1)


def with_edited_sections(output: str, before: str, after: str) -> str:
    """Returns the text with the edit's changes to those sections that are as they were."""
    sections, old, new = (re.split(r"\n\n(?=## )", text) for text in (output, before, after))
    unchanged = SequenceMatcher(None, old, sections, autojunk=False).get_matching_blocks()
    places = {a + n: b + n for a, b, size in unchanged for n in range(size)}
    kept, added = [[each] for each in sections], list[str]()
    for tag, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag == "equal":
            continue
        for number in (n for n in range(a, b) if n in places):
            kept[places[number]] = new[c:d][number - a : number - a + 1]
        beyond = new[c + b - a : d]
        (kept[places[b - 1]] if b - 1 in places else added).extend(beyond)
    return "\n\n".join([*(text for each in kept for text in each), *added])


def _rows_in(text: str) -> Rows:
    """By item, and by its place among the rows of a list that repeats it."""
    seen, rows = Counter[str](), Rows()
    parsed = loosely_parsed(text)
    for row in (x for x in parsed if isinstance(x, dict)) if isinstance(parsed, list) else ():
        seen[item := json.dumps(row.get("item"))] += 1
        rows[item, seen[item]] = row
    return rows
