"""A whole output with its citations checked, whether it is prose or JSON."""

import json
import re
from collections.abc import Callable

from smythe_temporal.documents.checks import annotate, check
from smythe_temporal.documents.room import Room
from smythe_temporal.documents.spec import COMPLAINT_BYTES, Check, untraced_in
from smythe_temporal.spec.prose import WRITE_AGAIN
from smythe_temporal.spec.schemas import unfenced
from smythe_temporal.tables.doubts import doubts_in

FAILURES_TOLD = 40
# An unclosed string or comment runs to the end, so that it is scanned only once.
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*+"?|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)


def marked(text: str, room: Room) -> tuple[str, list[Check]]:
    """Returns an output with its failed quotes and untraced figures marked, and the verdicts."""
    checks = list(doubts_in(text))

    def prose(said: str) -> str:
        checks.extend(found := check(said, room))
        return annotate(said, found)

    return each_text(text, prose), checks


def each_text(output: str, prose: Callable[[str], str]) -> str:
    """Returns an output with `prose` applied to it, or in JSON to each of its strings.

    Each string is a text of its own, so that its quotes are read unescaped. It is changed in
    place: parsing would drop a repeated key unchecked, and respell numbers.
    """

    def token(found: re.Match[str]) -> str:
        if not found[0].startswith('"'):
            return prose(found[0])
        after = prose(before := json.loads(found[0], strict=False))
        return found[0] if after == before else json.dumps(after, ensure_ascii=False)

    return _STRING_OR_COMMENT.sub(token, output) if _is_json(output) else prose(output)


def _is_json(text: str) -> bool:
    """As people write it too, with comments and trailing commas."""
    bare = _STRING_OR_COMMENT.sub(lambda each: each[0] * (each[0][0] == '"'), unfenced(text))
    try:
        json.loads(re.sub(r"(?<!\\),(?=\s*[\]}])", "", bare), strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def complaint(checks: list[Check]) -> str:
    """Returns what to tell an author. It is empty if every quote and figure holds."""
    quotes = [each for each in checks if each.is_a_quote]
    failed = [f"- {each}" for each in quotes if not each.verified]
    untraced = [f"- {x.written}, in `{x.claim[:100]}`: {x.reason}" for x in untraced_in(checks)]
    told = []
    if failed:
        told += [
            f"{len(failed)} of your {len(quotes)} citations failed the check:",
            _listed(failed),
            "Mend each with the document's exact words, or drop the claim.\n",
        ]
    if untraced:
        told += [
            "These figures could not be traced to the documents:",
            _listed(untraced),
            "Correct each, cite the passage that gives it in the same sentence, or show its "
            "arithmetic, as in $1.25m [= 1,000,000 + 250,000]. Leave a figure that you propose "
            "yourself as it is, and say that it is yours.\n",
        ]
    again = f"{WRITE_AGAIN}. Whatever fails again will be marked for the reader."
    return "\n".join([*told, again]) if told else ""


def _listed(lines: list[str]) -> str:
    """Cut to a size that a worst case can count on."""
    text = "\n".join(" ".join(line.split()) for line in lines[:FAILURES_TOLD])
    return text.encode()[: COMPLAINT_BYTES // 2 - 500].decode(errors="ignore")
