"""Text from users and models, set into a prompt or a list so that it stays text."""

import html
import re
from collections.abc import Mapping
from itertools import islice

from smythe_temporal.spec.base import digest

MISSING = "This input is missing: its step did not finish. Do not guess what it held."


_INPUT_TAG = re.compile(r"<[\s/]*+input\b", re.IGNORECASE)

WRITE_AGAIN = "Write your whole answer again"
"""Near the end of each complaint about an answer's citations."""


def listing(heading: str, reasons: Mapping[str, str], limit: int, more: int = 0) -> str:
    """Markdown, or nothing if there is nothing to list. `more` counts what `reasons` leaves out."""
    lines = [
        f"- `{name.replace('`', chr(39))}`: {' '.join(reason.split())[:300]}".removesuffix(": ")
        for name, reason in islice(reasons.items(), limit)
    ]
    more += max(len(reasons) - limit, 0)
    lines += [f"- and {more:,} more"] if more else []
    return "\n".join([heading, "", *lines]) if lines else ""


def quoted(source: str, text: str | None) -> str:
    """An input as data, unchanged, in a tag that it cannot close.

    A text that holds the usual tag gets one with its own hash, which no text can hold.
    """
    body = MISSING if text is None else text
    tag = f"input-{digest(body)[:16]}" if _INPUT_TAG.search(body) else "input"
    return f'<{tag} from="{html.escape(source)}">\n{body}\n</{tag}>\n\n'
