"""A whole output with its citations checked, whether it is prose or JSON."""

import json
from contextlib import suppress
from typing import Any

from smythe_temporal.documents.checks import annotate, check
from smythe_temporal.documents.room import Room
from smythe_temporal.spec.documents import Check

FAILURES_TOLD = 40


def marked(text: str, room: Room) -> tuple[str, list[Check]]:
    """In JSON, each string is a text of its own, so that its quotes are read unescaped."""
    checks: list[Check] = []

    def mark(value: Any) -> Any:
        if isinstance(value, dict):
            return {mark(key): mark(item) for key, item in value.items()}
        if isinstance(value, list):
            return [mark(item) for item in value]
        if not isinstance(value, str):
            return value
        checks.extend(found := check(value, room))
        return annotate(value, found)

    data = None
    with suppress(ValueError, RecursionError):
        data = json.loads(text)
    result = mark(text if data is None else data)
    if not checks:
        return text, checks
    return (result if data is None else json.dumps(result, ensure_ascii=False)), checks


def complaint(checks: list[Check]) -> str:
    """For the author. Empty if every quote holds."""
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
