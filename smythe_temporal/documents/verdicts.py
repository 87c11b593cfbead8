"""A whole output with its citations checked, whether it is prose or JSON."""

import json
import re

from smythe_temporal.documents.checks import annotate, check
from smythe_temporal.documents.room import Room
from smythe_temporal.documents.spec import Check
from smythe_temporal.spec.schemas import unfenced

FAILURES_TOLD = 40
# An unclosed string or comment runs to the end, so that it is scanned only once.
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*+"?|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)


def marked(text: str, room: Room) -> tuple[str, list[Check]]:
    """Returns an output with its failed citations marked, and the verdict on each citation.

    In JSON, each string is a text of its own, so that its quotes are read unescaped. It is
    changed in place: parsing would drop a repeated key unchecked, and respell numbers.
    """
    checks: list[Check] = []

    def prose(said: str) -> str:
        checks.extend(found := check(said, room))
        return annotate(said, found)

    def token(found: re.Match[str]) -> str:
        if not found[0].startswith('"'):
            return prose(found[0])
        after = prose(before := json.loads(found[0], strict=False))
        return found[0] if after == before else json.dumps(after, ensure_ascii=False)

    return _STRING_OR_COMMENT.sub(token, text) if _is_json(text) else prose(text), checks


def _is_json(text: str) -> bool:
    """As people write it too, with comments and trailing commas."""
    bare = _STRING_OR_COMMENT.sub(lambda each: each[0] * (each[0][0] == '"'), unfenced(text))
    try:
        json.loads(re.sub(r"(?<!\\),(?=\s*[\]}])", "", bare), strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def complaint(checks: list[Check]) -> str:
    """Returns what to tell the author of failed citations. It is empty if every quote holds."""
    lines = [f'- {c.file}: "{c.quote[:300]}" {c.reason}' for c in checks if not c.verified]
    if not lines:
        return ""
    return "\n".join(
        [
            f"{len(lines)} of your {len(checks)} citations failed the check against the documents:",
            *lines[:FAILURES_TOLD],
            "",
            "Write your whole answer again. Mend each with the document's exact words, or drop "
            "the claim. Any that fails again will be marked as unverified.",
        ]
    )
