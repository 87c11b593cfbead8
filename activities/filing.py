"""An activity with a side effect, made safe to repeat by its idempotency key."""

import os
import re
from pathlib import Path

from temporalio import activity

from smythe_temporal import idempotency_key


@activity.defn
def file_memo(company: str, text: str) -> str:
    """The key is the same on every try, so a repeat writes the same file again."""
    folder = Path(os.environ.get("MEMO_FOLDER", "filed-memos"))
    folder.mkdir(parents=True, exist_ok=True)
    name = "-".join(re.findall(r"\w+", company.lower()))[:50]
    path = folder / f"{name}-{idempotency_key()[:12]}.md"
    path.write_text(text, "utf-8")
    return f"Filed as {path}"
